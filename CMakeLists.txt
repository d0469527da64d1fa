cmake_minimum_required(VERSION 3.22)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_BUILD_TESTS "Build the test programs" ON)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

kiln_layer(support USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(kiln_support SYSTEM PRIVATE ${KILN_RAPIDJSON_FOLDER})
kiln_layer(core USES kiln_support)
kiln_layer(plugin USES kiln_core)
target_link_libraries(kiln_plugin PRIVATE public_headers)
kiln_layer(ir USES kiln_core)
kiln_layer(ops USES kiln_ir kiln_plugin)
kiln_layer(passes USES kiln_ops)
kiln_layer(frontend USES kiln_ops)
kiln_layer(import USES kiln_frontend)
include(cmake/PlanSchema.cmake)
kiln_layer(plan USES kiln_core kiln_plugin)
target_link_libraries(kiln_plan PRIVATE plan_schema)
kiln_layer(runtime USES kiln_plan)
kiln_layer(builder USES kiln_passes kiln_runtime)
kiln_layer(precision USES kiln_builder)

kiln_layer(cpu/kernels USES kiln_plan hwy::hwy)
# At -O2, GCC vectorizes no loop whose length it does not know.
target_compile_options(kiln_cpu_kernels PRIVATE $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O3>)
# Fusing a product and a sum in only some loops would make a result depend on its place.
target_compile_options(kiln_cpu_kernels PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-ffp-contract=off>)
# GCC vectorizes no conditional float operation while it assumes that one may trap. This changes no result.
target_compile_options(kiln_cpu_kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-trapping-math>)
kiln_layer(cpu/device USES kiln_runtime kiln_cpu_kernels)
kiln_layer(cpu/tactics USES kiln_builder kiln_cpu_device)

kiln_layer(cuda/libraries USES kiln_core ${CMAKE_DL_LIBS})
kiln_layer(cuda/device USES kiln_runtime kiln_cuda_libraries)
kiln_layer(cuda/jit USES kiln_builder kiln_cuda_libraries)
kiln_layer(cuda/tactics USES kiln_cuda_jit kiln_cuda_device
           FOLDERS cuda/codegen cuda/gemm cuda/conv cuda/attention cuda/reduce cuda/elementwise cuda/backend
                   cuda/gemv cuda/recurrent)
include(cmake/EmbedKernels.cmake)
kiln_layer(doctor USES kiln_cuda_jit kiln_cuda_device nlohmann_json::nlohmann_json)

kiln_layer(driver USES kiln_import kiln_precision kiln_cpu_tactics kiln_cuda_tactics nlohmann_json::nlohmann_json)
kiln_layer(verify USES kiln_driver)

include(cmake/Products.cmake)

if(SKBUILD)
  add_subdirectory(python)
endif()

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
