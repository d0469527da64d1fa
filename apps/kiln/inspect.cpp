#include "report.h"
#include "source.h"

namespace kiln::cli {

void inspect_command(const Arguments& arguments) {
  const Engine engine = is_engine_file(arguments.source)
                            ? load_engine(arguments)
                            : build_engine(arguments, arguments.model, EngineCache::use);
  print_description(engine, arguments.json);
}

}  // namespace kiln::cli
