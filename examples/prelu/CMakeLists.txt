# A plugin needs Kiln's headers, but none of its libraries.
add_library(prelu MODULE prelu.cpp)
target_compile_features(prelu PRIVATE cxx_std_17)
target_include_directories(prelu PRIVATE $<TARGET_PROPERTY:Kiln::runtime,INTERFACE_INCLUDE_DIRECTORIES>)

# Without nvcc, or with -DCMAKE_CUDA_COMPILER=OFF, it has only its CPU function.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  target_sources(prelu PRIVATE prelu_cuda.cu)
  target_compile_definitions(prelu PRIVATE PRELU_HAS_CUDA)
  # The driver compiles this for Turing and every later GPU.
  set_target_properties(prelu PROPERTIES CUDA_ARCHITECTURES 75 CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
endif()
