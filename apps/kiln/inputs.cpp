#include "inputs.h"

#include "console.h"
#include "failure.h"
#include "files.h"
#include "npy.h"
#include "source.h"
#include "zip.h"

namespace kiln::cli {
namespace {

InputFile parse_input_file(const std::string& value) {
  const size_t first = value.find('=');
  if (first == value.npos || is_regular_file(value)) return {"", value};
  size_t equals = first;
  while (equals != value.npos && !is_regular_file(value.substr(equals + 1)))
    equals = value.find('=', equals + 1);
  if (equals == value.npos) equals = first;
  return {value.substr(0, equals), value.substr(equals + 1)};
}

class InputReader {
 public:
  InputReader(const std::vector<DeclaredInput>& inputs, const ImageOptions& images, Remarks remarks)
      : inputs_(inputs), images_(images), remarks_(remarks), arrays_(inputs.size()) {}

  void read(const std::string& name, std::string_view file) {
    if (file.empty()) fail("The file is empty.");
    if (looks_like_zip(file)) return read_archive(name, read_npz(file));
    if (looks_like_npy(file)) return set(require_input(inputs_, name), parse_npy(file));
    if (!looks_like_image(file)) fail("The file is neither .npz, .npy nor an image that Kiln can read.");
    const int input = require_input(inputs_, name);
    set(input, image_as_input(file, inputs_[input], images_, remarks_));
  }

  std::vector<Array> finish() {
    std::vector<Array> arrays;
    std::string missing;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (arrays_[i]) {
        arrays.push_back(std::move(*arrays_[i]));
      } else {
        missing += fmt::format("{}'{}'", missing.empty() ? "" : ", ", inputs_[i].name);
      }
    }
    if (!missing.empty())
      fail("No array was given for {}. Name it so in the .npz, or use NAME=FILE.", missing);
    return arrays;
  }

 private:
  void read_archive(const std::string& wanted, const std::vector<ZipMember>& members) {
    for (const ZipMember& member : members) {
      const std::string& name = member.name;
      const int input = input_for_member(name, wanted, members.size() == 1);
      if (input >= 0) {
        set(input, in_place(name, [&] { return parse_npy(member.content); }));
      } else if (wanted.empty() && remarks_ == Remarks::shown) {
        tell("warning", fmt::format("The array '{}' is ignored, since no input has that name.", name));
      }
    }
  }

  int input_for_member(const std::string& name, const std::string& wanted, bool alone) const {
    if (!wanted.empty()) return alone || name == wanted ? require_input(inputs_, wanted) : -1;
    const int named = find_input(inputs_, name);
    if (named >= 0 || !alone || inputs_.size() != 1) return named;
    // np.savez(file, x) calls its array arr_0.
    return name == "arr_0" ? 0 : require_input(inputs_, name, remarks_);
  }

  void set(int input, Array array) {
    if (arrays_[input]) fail("The input '{}' is given twice.", inputs_[input].name);
    arrays_[input] = with_type(std::move(array), inputs_[input], remarks_);
  }

  const std::vector<DeclaredInput>& inputs_;
  const ImageOptions& images_;
  Remarks remarks_;
  std::vector<std::optional<Array>> arrays_;
};

}  // namespace

std::vector<double> to_doubles(const Array& array) {
  std::vector<double> values(array.size());
  kiln_convert(array.data.data(), array.dtype, values.data(), KILN_F64, values.size(), nullptr);
  return values;
}

Array with_type(Array array, const DeclaredInput& input, Remarks remarks) {
  if (array.dtype == input.dtype) return array;
  const char *from = kiln_dtype_name(array.dtype), *to = kiln_dtype_name(input.dtype);
  Array converted = array.converted(input.dtype);
  if (!is_float(input.dtype) && to_doubles(converted) != to_doubles(array)) {
    fail("The input '{}' takes {}, which cannot hold the values of this {} array.", input.name, to, from);
  }
  if (remarks == Remarks::shown)
    tell("note", fmt::format("The array for '{}' is converted from {} to {}.", input.name, from, to));
  return converted;
}

std::vector<InputFile> parse_input_files(const std::vector<std::string>& values) {
  std::vector<InputFile> files;
  for (const std::string& value : values) files.push_back(parse_input_file(value));
  return files;
}

std::vector<Array> read_inputs(const std::vector<InputFile>& files, const std::vector<DeclaredInput>& inputs,
                               const ImageOptions& images, Remarks remarks) {
  InputReader reader(inputs, images, remarks);
  for (const InputFile& file : files) {
    const std::string content = read_file(file.path);
    in_place(file.path, [&] { reader.read(file.name, content); });
  }
  return reader.finish();
}

}  // namespace kiln::cli
