#include "doctor/installation.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "cuda/jit/helper.h"
#include "doctor/probe.h"

namespace kiln::doctor {
namespace {

namespace fs = std::filesystem;

// In order. A folder that cannot be read is an empty one.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    files.push_back(entry->path());
  std::ranges::sort(files);
  return files;
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real;
}

// In the order of the system's loader, and then of Kiln's own search.
std::vector<std::string> search_folders() {
  std::vector<std::string> folders;
  const char* variable = std::getenv("LD_LIBRARY_PATH");
  std::istringstream listed(variable ? variable : "");
  for (std::string folder; std::getline(listed, folder, ':');)
    folders.push_back(folder.empty() ? "." : folder);
  folders.push_back(cuda::own_folder());
  std::vector<fs::path> settings = files_in("/etc/ld.so.conf.d");
  settings.emplace_back("/etc/ld.so.conf");
  for (const fs::path& file : settings) {
    std::ifstream words(file);
    for (std::string line; file.extension() == ".conf" && std::getline(words, line);) {
      if (line.starts_with('/')) folders.push_back(line.substr(0, line.find_first_of(" \t#")));
    }
  }
  folders.insert(folders.end(), {"/usr/lib64", "/usr/lib"});
  for (const std::string& folder : cuda::toolkit_folders()) folders.push_back(folder);
  return folders;
}

// What follows "`stem`." in the file's name.
std::string version_in_name(const fs::path& file, const std::string& stem) {
  const std::string name = file.filename().string();
  return name.starts_with(stem + ".") ? name.substr(stem.size() + 1) : "";
}

// Collects a kind's files, each once however many links lead to it.
class FileList {
 public:
  explicit FileList(const cuda::LibraryKind& kind) : family_{&kind} {}

  void add_folder(const std::string& folder) {
    for (const fs::path& file : files_in(folder)) {
      if (named_major(file) > 0) add(file);
    }
    const fs::path unversioned = fs::path(folder) / family_.kind->stem;
    std::error_code error;
    if (fs::exists(unversioned, error)) add(unversioned);
  }

  LibraryFile& add(const fs::path& path) {
    const int major = named_major(path);
    // A link under another major version is found by another name, so it counts.
    const auto known = std::ranges::find_if(family_.files, [&](const LibraryFile& file) {
      return real_path(file.path) == real_path(path) && (major == 0 || file.named_major == major);
    });
    if (known != family_.files.end()) return *known;
    return family_.files.emplace_back(LibraryFile{probe_library(*family_.kind, path.string()), major});
  }

  // Finds the file that the real search ends at. If that crashes, it cannot tell.
  void mark_choice() {
    const Findings found = probe_library(*family_.kind, "");
    if (!found.path.empty()) add(found.path).is_chosen = true;
    const auto culprit = std::ranges::find_if(family_.files, [&](const LibraryFile& file) {
      return file.crashed && family_.kind->takes(file.named_major);
    });
    if (found.crashed && culprit != family_.files.end()) culprit->is_chosen = true;
  }

  const Family& family() const { return family_; }

 private:
  int named_major(const fs::path& file) const {
    return std::atoi(version_in_name(file, family_.kind->stem).c_str());
  }

  Family family_;
};

Family survey_family(const cuda::LibraryKind& kind, const std::vector<std::string>& folders) {
  FileList list(kind);
  const std::string named = kind.named_file();
  if (!named.empty()) list.add(named).is_chosen = true;
  for (const std::string& folder : folders) list.add_folder(folder);
  if (named.empty() && !kind.majors.empty()) list.mark_choice();
  return list.family();
}

}  // namespace

std::string to_string(const Version& version) {
  const std::string text = fmt::format("{}.{}", version.major, version.minor);
  return version.patch < 0 ? text : fmt::format("{}.{}", text, version.patch);
}

const LibraryFile* Family::chosen() const {
  const auto found = std::ranges::find(files, true, &LibraryFile::is_chosen);
  return found == files.end() ? nullptr : &*found;
}

Installation survey() {
  Installation installation{.driver = probe_driver()};
  const std::string release = version_in_name(real_path(installation.driver.path), "libcuda.so");
  if (release.find('.') != std::string::npos) installation.driver_release = release;
  const std::vector<std::string> folders = search_folders();
  for (const cuda::LibraryKind* kind : known_kinds())
    installation.families.push_back(survey_family(*kind, folders));
  return installation;
}

}  // namespace kiln::doctor
