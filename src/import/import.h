#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// The shapes that the user wants an input to take. For a static shape the three are equal.
struct ShapeRange {
  std::string input;  // Empty stands for the only input.
  Ints min, typical, max;
};

struct ImportOptions {
  std::vector<ShapeRange> shapes;
};

struct ImportedModel {
  Graph graph;
  std::vector<std::string> warnings;
};

// Reads a model, whose format is told from its content and its name. Errors start with the path.
ImportedModel import_model(const std::string& path, const ImportOptions& options);

// The same from memory. `folder` is where side files lie; if it is empty, a model that has any is refused.
ImportedModel import_model(const Bytes& content, const std::string& folder, const ImportOptions& options);

}  // namespace kiln
