#pragma once

#include <cstdio>
#include <optional>

#include "core/tensor.h"

// Keeps a large model's weights out of memory while it is built: they stay in mapped files, whose pages are
// given back after each use. With less than a gibibyte mapped, nothing is given back or written.
namespace kiln {

// Maps an open file read-only, if it can be.
std::optional<Bytes> map_open_file(std::FILE* file, size_t size);

// Mapped bytes stay valid, and are fetched again when they are next read.
void release_mapped_pages();

// The same tensor, moved to a nameless temporary file if it is large. It stays where it is if that fails.
Tensor paged_out(Tensor tensor);

}  // namespace kiln
