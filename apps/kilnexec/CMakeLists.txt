file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_executable(kilnexec ${sources})
target_link_libraries(kilnexec PRIVATE commands Threads::Threads)
# These spend their time in the compiler, not at run time.
set_source_files_properties(exports.cpp honoured_flags.cpp PROPERTIES COMPILE_OPTIONS -O0)
