#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "core/paths.h"

// What differs between Linux and Windows. All text is UTF-8, whatever the program's code page.
namespace kiln::system {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

// Empty if it is not set.
std::string environment(const std::string& name);
void set_environment(const std::string& name, const std::string& value);

int process_id();

// A file that child processes do not inherit. It is null if it could not be opened, and errno says why.
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
enum class Access { read, write, create_new };
File open_file(const std::filesystem::path& path, Access access);
// For reading and writing. It goes when it is closed and no longer mapped.
File open_scratch_file(const std::filesystem::path& path);

// Waits until no other open file holds the lock. Closing the file, or the end of the process, gives it up.
void lock(std::FILE* file);

// Zero for what is not a plain file, such as a pipe.
size_t regular_size(std::FILE* file);

// These two return whether they succeeded, and set errno if not.
bool flush_to_disk(std::FILE* file);
// In one step, and also while `target` is mapped.
bool replace_file(const std::filesystem::path& source, const std::filesystem::path& target);

// Read-only, and null on failure. The mapping outlasts the open file.
void* map_pages(std::FILE* file, size_t size);
void unmap_pages(void* start, size_t size);
// The pages stay valid, and are fetched again when they are next read.
void release_pages(const void* start, size_t size);
// True only if reading the byte would surely fault, as it does in a GPU's memory.
bool is_unreadable(const void* address);

// Null on failure, and `why_not` then receives the loader's reason.
void* open_library(const std::string& name, std::string& why_not);
void* library_symbol(void* library, const char* name);
std::string library_path(void* library);
// The program or library. Empty for code that was generated at run time.
std::string file_holding(const void* code);

}  // namespace kiln::system
