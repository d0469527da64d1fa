#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/tensor.h"

// A UFF file's nodes. Every view points into the file's bytes.
namespace kiln::uff {

// A node's fields, decoded when they are asked for. One of another type throws `invalid_model`.
class Fields {
 public:
  void add(std::string_view name, std::string_view data) { fields_[name] = {data}; }

  bool has(std::string_view name) const { return fields_.contains(name); }
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name) const;
  bool flag(std::string_view name) const;      // False if it is absent.
  Ints integers(std::string_view name) const;  // Empty if it is absent.
  std::string_view blob(std::string_view name) const;
  DType dtype(std::string_view name) const;
  // For that input of that rank, each stored axis's place in channel-first order.
  Ints order(size_t input, int rank) const;

  std::vector<std::string_view> names() const;
  // For a field of any type: its one or several strings, and its numbers as i64, f32 or bytes.
  std::vector<std::string_view> any_texts(std::string_view name) const;
  std::optional<Tensor> any_numbers(std::string_view name) const;

  // Marks a field as one that does not affect the result.
  void ignore(std::string_view name) const;
  // The fields that nothing has asked for.
  std::vector<std::string_view> unread() const;

 private:
  struct Field {
    std::string_view data;
    mutable bool was_read = false;
  };
  std::string_view data(std::string_view name) const;

  std::map<std::string_view, Field> fields_;
};

struct NodeRecord {
  std::string_view id, operation;
  std::vector<std::string_view> inputs;
  Fields fields;
};

// In the file's order, with references to shared data resolved.
std::vector<NodeRecord> parse_uff(std::string_view content);

}  // namespace kiln::uff
