#pragma once

#include <string_view>

namespace kiln::precision {

// As a shell matches a whole name, byte by byte: with *, ?, [a-z], [!a-z] and backslash. Nothing is special
// about /.
bool matches_pattern(std::string_view pattern, std::string_view name);

}  // namespace kiln::precision
