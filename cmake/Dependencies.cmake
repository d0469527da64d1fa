find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)

# Distributions ship these without a static form, so they travel in lib/ beside Kiln's own.
function(kiln_bundle target)
  get_target_property(kind ${target} TYPE)
  if(kind STREQUAL "SHARED_LIBRARY")
    string(MAKE_C_IDENTIFIER "bundle_${target}" name)
    add_custom_target(${name} ALL
      COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
      COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:${target}>
              ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/$<TARGET_SONAME_FILE_NAME:${target}>)
  endif()
endfunction()
kiln_bundle(fmt::fmt)
kiln_bundle(hwy::hwy)
