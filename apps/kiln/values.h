#pragma once

#include <kiln/kiln.hpp>
#include <string>
#include <string_view>

// The text forms of flags' values. Parsing throws UsageError.
namespace kiln::cli {

// "[NAME=]1x3x224x224" or "[NAME=]MIN:OPT:MAX". The name may hold any character.
InputShapes parse_shapes(std::string_view text);
// "2048" counts MiB; "512K", "64MiB", "1.5G" and "100B" name their unit.
int64_t parse_byte_count(std::string_view text);
kiln_precision parse_precision(std::string_view text);
// These two check the form alone, and return the text.
std::string parse_device(std::string_view text);
std::string parse_target(std::string_view text);

std::string format_shape(const Shape& shape);  // "1x3x224x224", or "scalar".
std::string format_byte_count(int64_t bytes);  // "12.3 MiB"
// Text from a file, with the characters that would drive a terminal replaced.
std::string printable(std::string_view text);

}  // namespace kiln::cli
