#pragma once

#include <string>
#include <string_view>

namespace kiln::tensorrt {

std::string read_file(const std::string& path);
std::string folder_of(const std::string& path);

// Carries data between TensorRT's interface, which passes buffers, and Kiln's, which passes paths.
class TemporaryFolder {
 public:
  TemporaryFolder() = default;
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path_of(const std::string& name);                          // The first call makes the folder.
  std::string write(const std::string& name, std::string_view content);  // Returns the path.

 private:
  std::string folder_;
};

}  // namespace kiln::tensorrt
