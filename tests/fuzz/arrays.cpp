#include "fuzz/arrays.h"

#include "npy.h"
#include "zip.h"

namespace kiln::test {

void read_arrays(std::string_view input) {
  try {
    if (!cli::looks_like_zip(input)) cli::to_npy(cli::parse_npy(input));
    for (const cli::ZipMember& member : cli::read_npz(input)) cli::parse_npy(member.content);
  } catch (const std::runtime_error&) {
    return;  // The command's way to refuse.
  }
}

}  // namespace kiln::test
