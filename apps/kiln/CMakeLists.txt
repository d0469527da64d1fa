find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(KILN_STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)
find_library(KILN_STB_LIBRARY NAMES libstb.a stb REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
list(FILTER sources EXCLUDE REGEX "/(main|shared_flags)\\.(cpp|h)$")
# kilnexec shares these.
add_library(commands STATIC ${sources})
target_include_directories(commands INTERFACE . PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(commands SYSTEM PRIVATE ${KILN_STB_FOLDER})
target_link_libraries(commands PUBLIC Kiln::kiln fmt::fmt nlohmann_json::nlohmann_json
                               PRIVATE ZLIB::ZLIB ${KILN_STB_LIBRARY})
# It includes windows.h.
set_source_files_properties(console.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION "${WIN32}")
add_executable(kiln main.cpp shared_flags.cpp)
target_link_libraries(kiln PRIVATE commands CLI11::CLI11)
kiln_use_utf8(kiln)
# These spend their time in the compiler, not at run time.
set_source_files_properties(doctor.cpp findings.cpp profile.cpp report.cpp PROPERTIES COMPILE_OPTIONS ${KILN_UNOPTIMIZED})
target_compile_options(kiln PRIVATE ${KILN_UNOPTIMIZED})
include(page/Page.cmake)
