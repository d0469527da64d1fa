#pragma once

#include <string>
#include <vector>

#include "detector.h"

// What `kiln detect` prints.
namespace kiln::cli {

struct Findings {
  std::string image;
  int64_t width = 0, height = 0;
  std::vector<Detection> detections;
};

// One on each line of a file, or none without a path.
class ClassNames {
 public:
  explicit ClassNames(const std::string& path);

  int64_t count() const { return std::ssize(names_); }
  std::string operator[](int index) const;  // The number itself for a class that has no name.

 private:
  std::vector<std::string> names_;
};

void print_lines(const Findings& findings, const ClassNames& names);
void print_json(const std::vector<Findings>& all, const ClassNames& names);
void print_coco(const std::vector<Findings>& all, const ClassNames& names);

}  // namespace kiln::cli
