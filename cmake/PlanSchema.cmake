# Compiles the plan's schema into a header that only src/plan includes.
find_program(KILN_FLATC flatc REQUIRED)
find_path(KILN_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)

set(schema ${PROJECT_SOURCE_DIR}/src/plan/plan.fbs)
set(schema_folder ${PROJECT_BINARY_DIR}/generated/plan)
# Made while configuring, so that clang-tidy finds it before anything is built.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
execute_process(COMMAND ${KILN_FLATC} --cpp --scoped-enums -o ${schema_folder}/fresh ${schema}
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${schema_folder}/fresh/plan_generated.h ${schema_folder}/plan_generated.h ONLY_IF_DIFFERENT)

add_library(plan_schema INTERFACE)
target_include_directories(plan_schema SYSTEM INTERFACE ${schema_folder} ${KILN_FLATBUFFERS_INCLUDE})
