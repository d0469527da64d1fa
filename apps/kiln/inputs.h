#pragma once

#include <kiln/kiln.hpp>
#include <string>
#include <vector>

#include "image.h"

namespace kiln::cli {

std::vector<double> to_doubles(const Array& array);

// The values of --input: "FILE" or "NAME=FILE", where both parts may hold a '=' of their own.
struct InputFile {
  std::string name, path;
};
std::vector<InputFile> parse_input_files(const std::vector<std::string>& values);

// Reads .npz, .npy and image files into an array for each input, in order and of its type.
std::vector<Array> read_inputs(const std::vector<InputFile>& files, const std::vector<DeclaredInput>& inputs,
                               const ImageOptions& images, Remarks remarks = Remarks::shown);

// Rounding to a float type is what the user expects; any other change of a value would be a wrong answer.
Array with_type(Array array, const DeclaredInput& input, Remarks remarks);

}  // namespace kiln::cli
