#include "builder/timing_cache.h"

#include <charconv>
#include <cmath>
#include <sstream>

#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"

namespace kiln {
namespace {

constexpr std::string_view kHeader = "# Kiln timing cache 1: key, microseconds, verdict\n";

std::string entry_name(const std::string& problem_key, const std::string& candidate) {
  return digest(problem_key + candidate);
}

std::map<std::string, Timing> read_timings(const std::string& path) {
  std::map<std::string, Timing> timings;
  std::istringstream lines;
  try {
    lines.str(std::string(map_file(path).text()));
  } catch (const Error&) {
    return timings;  // A cache that is not there yet is an empty one.
  }
  for (std::string line; std::getline(lines, line);) {
    std::string name, number;
    char verdict = 0;
    if (!(std::istringstream(line) >> name >> number >> verdict)) continue;
    if (std::string_view("urw").find(verdict) == std::string_view::npos) continue;
    double microseconds = -1;
    const char* end = number.data() + number.size();
    if (std::from_chars(number.data(), end, microseconds).ptr != end) continue;
    if (std::isfinite(microseconds) && microseconds >= 0) {
      timings[name] = {microseconds, static_cast<Timing::Verdict>(verdict)};
    }
  }
  return timings;
}

}  // namespace

TimingCache::TimingCache(const std::string& folder, const std::string& identity) {
  if (folder.empty()) return;
  path_ = fmt::format("{}/timings/{}.txt", folder, digest(identity));
  known_ = read_timings(path_);
}

std::optional<Timing> TimingCache::find(const std::string& problem_key, const std::string& candidate) const {
  const auto found = known_.find(entry_name(problem_key, candidate));
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

void TimingCache::store(const std::string& problem_key, const std::string& candidate, Timing timing) {
  const std::string name = entry_name(problem_key, candidate);
  known_[name] = added_[name] = timing;
}

void TimingCache::save() {
  if (path_.empty() || added_.empty()) return;
  std::map<std::string, Timing> timings = added_;
  timings.merge(read_timings(path_));
  std::string text(kHeader);
  for (const auto& [name, timing] : timings) {
    text += fmt::format("{} {} {}\n", name, timing.microseconds, static_cast<char>(timing.verdict));
  }
  make_parent_folders(path_);
  write_file(path_, text);
  added_.clear();
}

}  // namespace kiln
