# Compiles stb's headers into a library, as distributions do, for tools/cross-dependencies.
cmake_minimum_required(VERSION 3.22)
project(Stb LANGUAGES C)

add_library(stb STATIC)
target_include_directories(stb PRIVATE ${CMAKE_INSTALL_PREFIX}/include/stb)
target_compile_options(stb PRIVATE -O1)
foreach(part image image_resize image_write)
  string(TOUPPER ${part} macro)
  file(WRITE ${PROJECT_BINARY_DIR}/${part}.c "#define STB_${macro}_IMPLEMENTATION\n#include <stb_${part}.h>\n")
  target_sources(stb PRIVATE ${PROJECT_BINARY_DIR}/${part}.c)
endforeach()
install(TARGETS stb ARCHIVE DESTINATION lib)
