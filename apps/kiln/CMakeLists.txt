find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(KILN_STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)
find_library(KILN_STB_LIBRARY NAMES libstb.a stb REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_executable(kiln ${sources})
target_include_directories(kiln SYSTEM PRIVATE ${KILN_STB_FOLDER})
target_link_libraries(kiln PRIVATE Kiln::kiln CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB
                                   ${KILN_STB_LIBRARY})
# These spend their time in the compiler, not at run time.
set_source_files_properties(findings.cpp main.cpp profile.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
include(page/Page.cmake)
