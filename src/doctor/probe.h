#pragma once

#include "doctor/installation.h"

// A broken or foreign library may crash or hang as it loads, and two versions of one may corrupt each other.
// So each is loaded by a helper process of its own.
namespace kiln::doctor {

inline constexpr std::string_view kProbeFlag = "--probe";

// NVRTC, cuBLASLt, cuBLAS and cuDNN. Kiln never loads cuBLAS itself, so that kind has no majors.
std::vector<const cuda::LibraryKind*> known_kinds();

// Both throw `io` if the helper program is missing.
Findings probe_driver();
Findings probe_library(const cuda::LibraryKind& kind, const std::string& path);  // No path lets Kiln search.

// The helper's side, given the words after kProbeFlag. Returns the exit code.
int answer_probe(const std::string& subject, const std::string& path);

}  // namespace kiln::doctor
