# cmake --install: the command, the libraries, the headers, and files for find_package and pkg-config.
include(CMakePackageConfigHelpers)

install(TARGETS product_kiln product_runtime EXPORT Kiln ${KILN_LIBRARY_FOLDERS} INCLUDES DESTINATION include)
install(TARGETS kiln kilnexec RUNTIME DESTINATION bin)
install(DIRECTORY include/kiln DESTINATION include)

install(EXPORT Kiln NAMESPACE Kiln:: FILE KilnConfig.cmake DESTINATION lib/cmake/Kiln)
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION lib/cmake/Kiln)

foreach(library kiln kiln_runtime)
  configure_file(cmake/kiln.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig)
endforeach()
install(TARGETS kiln-nvrtc RUNTIME DESTINATION lib)
