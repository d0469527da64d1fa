// Converts a Caffe model and saves an engine, which run.cpp loads.
#include <cstdio>
#include <kiln/kiln.hpp>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "Usage: %s PROTOTXT CAFFEMODEL ENGINE\n", argv[0]);
    return 2;
  }
  try {
    kiln::ImportOptions model;
    model.weights = argv[2];
    model.log = [](kiln_severity, std::string_view message) {
      std::fprintf(stderr, "%.*s\n", static_cast<int>(message.size()), message.data());
    };
    // Deploy files often declare a batch of 10 or 64. This engine takes one item at a time.
    for (const kiln::DeclaredInput& input : kiln::list_model_inputs(argv[1], model)) {
      kiln::Shape shape = input.shape.value_or(kiln::Shape());
      if (shape.empty()) continue;
      shape[0] = 1;
      model.inputs.push_back({input.name, shape});
    }
    kiln::Network::import_file(argv[1], model).build().save(argv[3]);
    std::printf("Saved %s.\n", argv[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
