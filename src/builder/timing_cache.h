#pragma once

#include <map>
#include <optional>
#include <string>

namespace kiln {

struct Timing {
  // Whether the candidate's output was compared with the general tactic's, and how that went.
  enum class Verdict : char { unchecked = 'u', right = 'r', wrong = 'w' };
  double microseconds = 0;
  Verdict verdict = Verdict::unchecked;
};

// Timings of candidates on one kind of device, kept in a text file: a header, then a line for each timing.
// Lines that cannot be read are dropped, and timed again.
class TimingCache {
 public:
  // With no folder, nothing is read or kept.
  TimingCache(const std::string& folder, const std::string& identity);

  std::optional<Timing> find(const std::string& problem_key, const std::string& candidate) const;
  void store(const std::string& problem_key, const std::string& candidate, Timing timing);

  // Adds the new timings to those now in the file, which other builds may have extended. Throws `io`.
  void save();

 private:
  std::string path_;
  std::map<std::string, Timing> known_, added_;
};

}  // namespace kiln
