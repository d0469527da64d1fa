# This folder also builds on its own, against an installed Kiln.
if(NOT TARGET Kiln::kiln)
  cmake_minimum_required(VERSION 3.22)
  project(KilnExamples LANGUAGES C CXX)
  find_package(Kiln REQUIRED)
endif()

add_executable(classify_digit digits/classify.cpp)
target_compile_features(classify_digit PRIVATE cxx_std_17)
target_link_libraries(classify_digit PRIVATE Kiln::runtime)

add_executable(find_edges layers/find_edges.c)
target_link_libraries(find_edges PRIVATE Kiln::kiln)

add_executable(convert_caffe caffe/convert.cpp)
target_compile_features(convert_caffe PRIVATE cxx_std_17)
target_link_libraries(convert_caffe PRIVATE Kiln::kiln)

add_subdirectory(prelu)

# These read images, so they are left out where stb is not installed.
find_path(KILN_STB_FOLDER stb_image.h PATH_SUFFIXES stb)
find_library(KILN_STB_LIBRARY NAMES libstb.a stb)
if(KILN_STB_FOLDER AND KILN_STB_LIBRARY)
  add_library(example_images INTERFACE)
  target_include_directories(example_images SYSTEM INTERFACE ${KILN_STB_FOLDER})
  target_link_libraries(example_images INTERFACE ${KILN_STB_LIBRARY})
  target_compile_features(example_images INTERFACE cxx_std_17)

  add_executable(run_caffe caffe/run.cpp)
  target_link_libraries(run_caffe PRIVATE Kiln::runtime example_images)

  add_executable(find_faces faces/find_faces.cpp)
  target_link_libraries(find_faces PRIVATE Kiln::kiln example_images)
endif()
