# Compiler settings and output folders shared by every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Most of a file's time goes to the standard library's templates, so the files of a target are compiled in batches.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files at once")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "How many files are compiled at once")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# bin/ and lib/ can be copied to another machine together.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

# The folders are fixed, because programs find their libraries there. Windows looks beside the program.
set(KILN_LIBRARY_FOLDERS LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
endif()
if(MINGW)
  enable_language(RC)
  # GCC aligns the stack to 16 bytes only, and yet keeps wider vectors on it. Batches have too many sections.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wa,-muse-unaligned-vector-move,-mbig-obj>")
  # So that users need none of the compiler's DLLs.
  add_link_options(-static)
endif()

if(MSVC)
  set(KILN_UNOPTIMIZED /Od)
  add_compile_options(/utf-8 /bigobj /Zc:preprocessor)
else()
  set(KILN_UNOPTIMIZED -O0)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2")
  # GCC 12 reports -Wrestrict and -Wmaybe-uninitialized inside std::string and std::optional, wrongly.
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                      "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()

find_program(KILN_CCACHE ccache)
if(KILN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base folder, every checkout shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${KILN_CCACHE})
endif()
