#include "findings.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "failure.h"
#include "files.h"
#include "values.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

double in_pixels(float value) { return std::round(value * 100.0) / 100; }
double as_score(float value) { return std::round(value * 1e5) / 1e5; }

// An array, with an element on each line.
void print_array(const std::vector<Json>& elements) {
  const char* separator = "";
  fmt::print("[");
  for (const Json& element : elements)
    fmt::print("{}\n{}", std::exchange(separator, ","),
               element.dump(-1, ' ', false, Json::error_handler_t::replace));
  fmt::print("\n]\n");
}

// COCO's 80 classes have the numbers from 1 to 90, without these.
int coco_category(int class_index) {
  int category = class_index + 1;
  for (const int unused : {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}) category += category >= unused;
  return category;
}

// The numbers that end the files' names, as in COCO. Unless each has its own, the images count from 1.
std::vector<int64_t> image_ids(const std::vector<Findings>& all) {
  std::vector<int64_t> ids;
  std::set<int64_t> distinct;
  for (const Findings& findings : all) {
    const std::string stem = stem_of(findings.image);
    const char *digits = stem.data() + (stem.find_last_not_of("0123456789") + 1),
               *end = stem.data() + stem.size();
    if (std::from_chars(digits, end, ids.emplace_back()).ec == std::errc()) distinct.insert(ids.back());
  }
  if (distinct.size() != ids.size()) std::iota(ids.begin(), ids.end(), 1);
  return ids;
}

}  // namespace

ClassNames::ClassNames(const std::string& path) {
  if (path.empty()) return;
  const std::string file = read_file(path);
  if (file.find('\0') != file.npos)
    fail("The class names in '{}' must be UTF-8 text, one on each line.", path);
  const char line_end = file.find('\n') == file.npos ? '\r' : '\n';
  for (size_t start = file.starts_with("\xEF\xBB\xBF") ? 3 : 0; start < file.size();) {
    const size_t end = std::min(file.find(line_end, start), file.size());
    std::string& name = names_.emplace_back(file, start, end - start);
    name.erase(name.find_last_not_of(" \t\r") + 1).erase(0, name.find_first_not_of(" \t"));
    start = end + 1;
  }
  while (!names_.empty() && names_.back().empty()) names_.pop_back();
  if (names_.empty()) fail("'{}' holds no class names.", path);
}

std::string ClassNames::operator[](int index) const {
  return index < count() && !names_[index].empty() ? names_[index] : std::to_string(index);
}

void print_lines(const Findings& findings, const ClassNames& names) {
  const size_t count = findings.detections.size();
  fmt::print("{}: {} object{}\n", printable(findings.image), count, count == 1 ? "" : "s");
  for (const Detection& found : findings.detections) {
    fmt::print("  {:<16} {:.2f}  ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})\n", printable(names[found.class_index]),
               found.score, found.left, found.top, found.right, found.bottom);
  }
}

void print_json(const std::vector<Findings>& all, const ClassNames& names) {
  std::vector<Json> images;
  for (const Findings& findings : all) {
    Json detections = Json::array();
    for (const Detection& found : findings.detections) {
      detections.push_back(
          {{"class", found.class_index},
           {"name", names[found.class_index]},
           {"score", as_score(found.score)},
           {"box",
            {in_pixels(found.left), in_pixels(found.top), in_pixels(found.right), in_pixels(found.bottom)}}});
    }
    images.push_back({{"image", findings.image},
                      {"width", findings.width},
                      {"height", findings.height},
                      {"detections", detections}});
  }
  print_array(images);
}

void print_coco(const std::vector<Findings>& all, const ClassNames& names) {
  const bool are_cocos_classes = names.count() == 0 || names.count() == 80;
  const std::vector<int64_t> ids = image_ids(all);
  std::vector<Json> results;
  for (size_t i = 0; i < all.size(); ++i) {
    for (const Detection& found : all[i].detections) {
      results.push_back(
          {{"image_id", ids[i]},
           {"category_id", are_cocos_classes ? coco_category(found.class_index) : found.class_index},
           {"bbox",
            {in_pixels(found.left), in_pixels(found.top), in_pixels(found.right - found.left),
             in_pixels(found.bottom - found.top)}},
           {"score", as_score(found.score)}});
    }
  }
  print_array(results);
}

}  // namespace kiln::cli
