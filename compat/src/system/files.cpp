#include "system/files.h"

#include <filesystem>
#include <fstream>
#include <random>

#include "system/failure.h"

namespace kiln::tensorrt {

namespace fs = std::filesystem;

std::string read_file(const std::string& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) fail(KILN_IO_ERROR, "Cannot read '{}': {}.", path, error.message());
  std::string content(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content)))
    fail(KILN_IO_ERROR, "Cannot read '{}'.", path);
  return content;
}

std::string folder_of(const std::string& path) { return fs::absolute(path).parent_path().string(); }

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
}

std::string TemporaryFolder::path_of(const std::string& name) {
  while (folder_.empty()) {
    const fs::path candidate = fs::temp_directory_path() / fmt::format("kiln-{:08x}", std::random_device()());
    if (!fs::create_directory(candidate)) continue;
    folder_ = candidate.string();
    fs::permissions(candidate, fs::perms::owner_all);
  }
  return (fs::path(folder_) / name).string();
}

std::string TemporaryFolder::write(const std::string& name, std::string_view content) {
  std::string path = path_of(name);
  if (!std::ofstream(path, std::ios::binary).write(content.data(), std::ssize(content)).flush())
    fail(KILN_IO_ERROR, "Cannot write the temporary file '{}'.", path);
  return path;
}

}  // namespace kiln::tensorrt
