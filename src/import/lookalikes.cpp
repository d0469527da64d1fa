#include "import/lookalikes.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/error.h"

namespace kiln {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes, what, advice;
};

constexpr std::string_view kExportFromPyTorch = "Load it in PyTorch and export it with torch.onnx.export.";
constexpr std::string_view kConvert = "Convert it to ONNX with tf2onnx.";
constexpr std::string_view kUnpack = "Unpack it and pass the model inside.";

constexpr Signature kSignatures[] = {
    {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint", kExportFromPyTorch},
    {0, "\x80\x04\x95", "a Python pickle", "Export the model to ONNX from the program that saved it."},
    {8, "{\"", "a safetensors file, which holds weights but no network", kExportFromPyTorch},
    {0, "GGUF", "a GGUF file", "Export the original model to ONNX."},
    {0, "\x89HDF\r\n", "an HDF5 file, as Keras saves", kConvert},
    {4, "TFL3", "a TensorFlow Lite model", kConvert},
    {4, "ORTM", "in ONNX Runtime's own format", "Pass the .onnx file that it was made from."},
    {0, "ftrt", "a TensorRT engine", "Pass the model that it was built from."},
    {0, "\x93NUMPY", "a NumPy array", "Pass a model."},
    {0, "PK\x03\x04", "a ZIP archive", kUnpack},
    {0, "\x1f\x8b\x08", "compressed with gzip", kUnpack},
    {257, "ustar\0"sv, "a tar archive", kUnpack},
    {257, "ustar  \0"sv, "a tar archive", kUnpack},
};

// The first words in lower case, without a byte-order mark or leading space.
std::string opening_words(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  content.remove_prefix(std::min(content.find_first_not_of(" \t\r\n"), content.size()));
  std::string words(content.substr(0, 64));
  for (char& c : words) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return words;
}

}  // namespace

void refuse_failed_download(std::string_view content) {
  const std::string words = opening_words(content);
  if (words.starts_with("version https://git-lfs")) {
    fail(ErrorKind::invalid_model,
         "The file is a Git LFS pointer, not the data itself. Run 'git lfs pull' to fetch that.");
  }
  if (words.starts_with("<!doctype html") || words.starts_with("<html") || words.starts_with("<?xml")) {
    fail(ErrorKind::invalid_model,
         "The file is an HTML or XML page, not a model. Download the raw file that the page links to.");
  }
}

void refuse_lookalike(std::string_view content) {
  if (content.empty()) fail(ErrorKind::invalid_model, "The file is empty.");
  refuse_failed_download(content);
  const std::string_view head = content.substr(0, 1024);
  if (head.starts_with("PK") && head.find("/data") != std::string_view::npos) {
    fail(ErrorKind::invalid_model, "The file is a PyTorch checkpoint. {}", kExportFromPyTorch);
  }
  for (const Signature& signature : kSignatures) {
    if (head.size() > signature.offset && head.substr(signature.offset).starts_with(signature.bytes)) {
      fail(ErrorKind::invalid_model, "The file is {}. {}", signature.what, signature.advice);
    }
  }
}

}  // namespace kiln
