#pragma once

#include <span>
#include <string>

#include "core/bytes.h"

namespace kiln {

// Paths are UTF-8. Failures throw `io`, with the path and the system's reason.

// Maps a file read-only; what cannot be mapped, such as a pipe, is read.
Bytes map_file(const std::string& path);

// What a written file outlasts. A cache can be made again, so it is not worth waiting for the disk.
enum class Durability { crash, power_cut };

// Writes a temporary file beside `path` and renames it, so that `path` is always whole: old or new.
void write_file(const std::string& path, std::span<const Bytes> pieces,
                Durability durability = Durability::crash);
void write_file(const std::string& path, std::string_view content, Durability durability = Durability::crash);

// A file name that no other process or thread uses.
std::string temporary_name();

// Makes the folders that `path` lies in. A failure is left for the write that follows to report.
void make_parent_folders(const std::string& path);

// KILN_CACHE_DIR, else "kiln" in the user's cache folder. Empty if the environment names neither.
std::string default_cache_folder();

}  // namespace kiln
