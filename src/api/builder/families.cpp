#include "api/builder/families.h"

#include <algorithm>
#include <set>

#include "cpu/tactics/cpu_backend.h"
#include "cuda/tactics/cuda_backend.h"
#include "cuda/tactics/libraries.h"

namespace kiln::api {
namespace {

using Families = std::set<std::string>;

// Those of every device, so that one list serves all machines.
Families known_families() {
  Families families(std::begin(cuda::kLibraryFamilies), std::end(cuda::kLibraryFamilies));
  for (const Tactic& tactic : cuda::all_tactics()) families.insert(tactic.family);
  for (const Tactic& tactic : cpu::make_backend(1).tactics) families.insert(tactic.family);
  return families;
}

void require_known(const std::string& family, const Families& known) {
  if (known.contains(family)) return;
  std::string names;
  for (const std::string& name : known) names += (names.empty() ? "" : ", ") + name;
  fail(ErrorKind::invalid_argument, "There is no family of tactics named '{}'; the families are {}.", family,
       names);
}

}  // namespace

std::vector<std::string> forbidden_families(std::string_view list) {
  constexpr std::string_view kSeparators = ", ";
  if (list.empty()) return {std::begin(cuda::kLibraryFamilies), std::end(cuda::kLibraryFamilies)};
  const Families known = known_families();
  Families alone, added, forbidden;
  for (size_t start = 0; (start = list.find_first_not_of(kSeparators, start)) != std::string_view::npos;) {
    const std::string_view word = list.substr(start, list.find_first_of(kSeparators, start) - start);
    Families& kind = word.starts_with('-') ? forbidden : word.starts_with('+') ? added : alone;
    const std::string family(word.substr(&kind == &alone ? 0 : 1));
    require_known(family, known);
    kind.insert(family);
    start += word.size();
  }
  for (const std::string& family : known) {
    const bool is_usual = alone.empty() && std::ranges::count(cuda::kLibraryFamilies, family) == 0;
    if (!is_usual && !alone.contains(family) && !added.contains(family)) forbidden.insert(family);
  }
  return {forbidden.begin(), forbidden.end()};
}

void add_library_families(Backend& backend, int ordinal, BuildOptions& options) {
  if (backend.target.kind != DeviceKind::cuda) return;
  for (const std::string_view family : cuda::kLibraryFamilies) {
    if (std::ranges::count(options.forbidden_families, family) > 0) continue;
    try {
      cuda::add_library_family(backend, ordinal, family);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::device) throw;
      options.log(Severity::warning, fmt::format("The family {} is left out. {}", family, error.what()));
      options.forbidden_families.emplace_back(family);
    }
  }
}

}  // namespace kiln::api
