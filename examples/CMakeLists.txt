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
