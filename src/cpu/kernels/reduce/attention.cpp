// Attention takes Q, K and V as [batch, length, heads, size], where several query heads may share a head of K
// and V. A work item is a block of queries of one head. It computes the block's scores against the keys it
// sees with one GEMM, applies the scale, the score program and exp to each row, multiplies by V with a second
// GEMM, and divides by the row sums. Only one block's scores exist at a time, so they stay in the cache. Each
// row is complete, so no online softmax is needed.
//
// With the few queries of a decoder's step, K and V are read where they lie, and the heads that share them
// form one work item, so that they are read from memory once.

#include <cmath>
#include <limits>

#include "core/scalar/key_margins.h"
#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/gemm/panels.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector/row_products.h"

namespace kiln::cpu {
namespace {

constexpr int kContractionOperands = 3, kMargins = 3;
constexpr int64_t kLeastQueries = 4 * kTileRows, kMostQueries = 24 * kTileRows;
constexpr int64_t kFewQueries = 4;

// Returns [batch, heads, queries, keys].
Ints scores_shape(const KernelCall& call) {
  const Ints &q = call.input(0).shape, &k = call.input(1).shape, &v = call.input(2).shape;
  require(q.size() == 4 && k.size() == 4 && v.size() == 4, "queries, keys and values of 4 axes");
  require(k == Ints{q[0], v[1], v[2], q[3]} && v[0] == q[0] && element_count(k) > 0 && q[2] % k[2] == 0 &&
              call.output().shape == Ints{q[0], q[1], q[2], v[3]},
          "queries, keys, values and an output whose sizes match");
  return {q[0], q[2], q[1], k[1]};
}

// Returns the number of query blocks in each head. Every block packs the keys and values again, so there are
// no more than the threads and the limit on a block's size need.
int64_t blocks_of(const Ints& scores, int threads) {
  const int64_t wanted = std::min(ceil_div(3 * threads, scores[0] * scores[1]), scores[2] / kLeastQueries);
  return ceil_div(scores[2], ceil_div(scores[2], std::max(wanted, ceil_div(scores[2], kMostQueries))));
}

// A Query locates a row of the scores.
struct Query {
  int64_t batch, head, index;
};

// This is the range [first, end).
struct Span {
  int64_t first, end;

  int64_t size() const { return end - first; }
};

// A ScoreOperand is an array that broadcasts to [batch, heads, queries, columns].
class ScoreOperand {
 public:
  ScoreOperand(const Array& array, const Ints& scores, int64_t columns)
      : array_(array), strides_(broadcast_strides(array, {scores[0], scores[1], scores[2], columns})) {}

  Block line(const Query& query, int64_t column) const {
    return array_.line(query.batch * strides_[0] + query.head * strides_[1] + query.index * strides_[2] +
                           column * strides_[3],
                       strides_[3]);
  }

 private:
  const Array& array_;
  Ints strides_;
};

// Runs the call's program on the scores of one query.
class ScoreProgram {
 public:
  ScoreProgram(KernelCall& call, std::span<const Array> operands, const Ints& shape)
      : program_(call.program()),
        evaluator_(call, program_),
        addresses_(call.reserve<const void*>(std::ssize(operands) + 1)),
        staging_(call.reserve<uint64_t>((std::ssize(operands) + 1) * Evaluator::kCapacity)) {
    for (const Array& operand : operands) operands_.emplace_back(operand, shape, shape[3]);
    for (const Instruction& instruction : program_.code()) {
      if (instruction.op != ScalarOp::input) continue;
      const int operand = instruction.args[0];
      require(operand <= std::ssize(operands) &&
                  instruction.type == compute_type(operand == 0 ? DType::f32 : operands[operand - 1].dtype),
              "inputs of the types that its program reads");
    }
    require(program_.type_of(program_.result()) == DType::f32, "a program that gives f32");
  }

  // `scores` starts at the first of the keys.
  void apply(const Query& query, Span keys, float* scores, const Worker& worker) const {
    if (program_ == identity_) return;
    const std::span<const void*> addresses(addresses_.of(worker), operands_.size() + 1);
    for (int64_t done = 0; done < keys.size(); done += Evaluator::kCapacity) {
      const int64_t count = std::min(Evaluator::kCapacity, keys.size() - done);
      for (size_t i = 0; i < addresses.size(); ++i) {
        const Block source =
            i == 0 ? block_of(scores + done) : operands_[i - 1].line(query, keys.first + done);
        auto* staged = reinterpret_cast<std::byte*>(staging_.of(worker) + i * Evaluator::kCapacity);
        const bool in_place = source.dtype == DType::f32 && source.column_stride == 1;
        if (!in_place) copy_line(source, {staged, compute_type(source.dtype)}, count);
        addresses[i] = in_place ? source.data : staged;
      }
      evaluator_.run(addresses, scores + done, count, worker);
    }
  }

 private:
  const Program &program_, identity_ = Program::identity(DType::f32);
  std::vector<ScoreOperand> operands_;
  Evaluator evaluator_;
  Scratch<const void*> addresses_;
  Scratch<uint64_t> staging_;
};

// Returns the inputs between V and the margins or the flags.
std::span<const Array> score_operands(const KernelCall& call, Blank blank) {
  const int64_t count = std::ssize(call.inputs()) - kContractionOperands - call.has_attribute("margins") -
                        (blank == Blank::flagged);
  require(count >= 0, "inputs with its margins and flags");
  return call.inputs().subspan(kContractionOperands, count);
}

// Returns a diagonal that is at most just outside the scores.
int64_t diagonal_of(const KernelCall& call, std::string_view name, const Ints& scores, int64_t otherwise) {
  if (!call.has_attribute(name)) return otherwise;
  return std::clamp(call.integer(name, INT64_MIN, INT64_MAX), -scores[2], scores[3]);
}

class Attention final : public PreparedKernel {
 public:
  explicit Attention(KernelCall& call)
      : shape_(scores_shape(call)),
        q_(call.input(0)),
        k_(call.input(1)),
        v_(call.input(2)),
        y_(call.output()),
        groups_(call.input(1).shape[2]),
        keys_(shape_[3]),
        size_(q_.shape[3]),
        value_size_(y_.shape[3]),
        key_operand_(GemmOperand::of_heads(call.input(1), true)),
        value_operand_(GemmOperand::of_heads(call.input(2), false)),
        scale_(static_cast<float>(call.reals("scale", 1)[0])),
        blank_(static_cast<Blank>(call.integer("blank", 0, static_cast<int64_t>(Blank::empty)))),
        first_diagonal_(diagonal_of(call, "first_diagonal", shape_, -shape_[2])),
        last_diagonal_(diagonal_of(call, "last_diagonal", shape_, keys_)),
        program_(call, score_operands(call, blank_), shape_),
        blocks_(blocks_of(shape_, call.threads())),
        block_queries_(ceil_div(shape_[2], blocks_)),
        is_direct_(shape_[2] <= kFewQueries && k_.has_float_lines(3) && v_.has_float_lines(3)),
        block_heads_(is_direct_ && shape_[0] * groups_ >= call.threads() ? shape_[1] / groups_ : 1),
        rows_(call.reserve<float>(block_heads_ * block_queries_ * std::max(size_, value_size_))),
        scores_(call.reserve<float>(block_heads_ * block_queries_ * keys_)),
        row_sums_(call.reserve<double>(block_heads_ * block_queries_)),
        panel_(call.reserve<float>(is_direct_ ? 0 : std::max(size_, keys_) * routines_.panel_width)),
        segments_(call.reserve<const void*>(block_queries_)) {
    const int last = static_cast<int>(call.inputs().size()) - 1;
    if (blank_ == Blank::flagged) flags_.emplace(call.input(last), shape_, 1);
    if (call.has_attribute("margins"))
      margins_.emplace(call.input(last - flags_.has_value()), shape_, kMargins);
    divide(shape_[0] * shape_[1] / block_heads_ * blocks_, block_heads_ * block_queries_ * keys_ * 8);
  }

 private:
  // Multiplies `a` by those rows and columns of B. `a` and `results` are dense and row-major.
  void multiply(const float* a, int64_t height, const GemmOperand& b, int64_t group, Span rows, Span columns,
                float* results, const Worker& worker) const {
    for (int64_t row = 0; row < height; ++row) segments_.of(worker)[row] = a + row * rows.size();
    PanelGemm gemm{segments_.of(worker), 1, rows.size(), panel_.of(worker), routines_.panel_width, height};
    for (int64_t done = 0; done < columns.size(); done += gemm.panel_width) {
      gemm.columns = std::min(gemm.panel_width, columns.size() - done);
      b.pack_rows(group, columns.first + done, gemm.panel_width, rows.first, rows.size(), panel_.of(worker));
      routines_.multiply(gemm, Destination::of_accumulators(results + done, columns.size()));
    }
  }

  // Returns the keys that the query sees, and the first one to which the program applies.
  std::pair<Span, int64_t> visible_keys(const Query& query) const {
    int64_t margins[kMargins] = {0, 0, keys_};
    if (margins_) copy_line(margins_->line(query, 0), block_of(margins), kMargins);
    for (int64_t& margin : margins) margin = std::clamp<int64_t>(margin, 0, keys_);
    const auto [before, after, adjusted] = margins;
    const Span visible{std::max(before, query.index + first_diagonal_),
                       std::min(keys_ - after, query.index + last_diagonal_ + 1)};
    return {visible, std::max(visible.first, keys_ - adjusted)};
  }

  // Turns one query's row of Q K^T, for the block's keys, into unnormalized softmax weights. Returns their
  // sum, which is 0 if all the scores are -inf.
  double weigh(const Query& query, Span keys, float* row, const Worker& worker) const {
    const auto [visible, adjusted] = visible_keys(query);
    std::span<float> scores;
    if (visible.size() > 0) {
      scores = {row + visible.first - keys.first, static_cast<size_t>(visible.size())};
      const float scale = scale_;
      for (float& score : scores) score *= scale;
      program_.apply(query, {adjusted, visible.end}, row + adjusted - keys.first, worker);
    }
    const auto is_hidden = [](float score) { return score == -std::numeric_limits<float>::infinity(); };
    if (std::ranges::all_of(scores, is_hidden)) {
      std::fill_n(row, keys.size(), 0.0f);
      return 0;
    }
    std::fill(row, scores.data(), 0.0f);
    std::fill(scores.data() + scores.size(), row + keys.size(), 0.0f);
    return exponentiate_(scores.data(), scores.data(), visible.size());
  }

  bool is_blank(const Query& query, double sum) const {
    if (!flags_) return blank_ == Blank::undefined ? !(sum > 0) : blank_ == Blank::empty && sum == 0;
    float flag = 0;
    copy_line(flags_->line(query, 0), block_of(&flag), 1);
    return flag != 0;
  }

  // Calls `use(matrix, column, row)` for each row and each chunk of a group's keys or values, where `column`
  // is the chunk's place among the block's keys. A chunk stays in L1 for all the rows.
  template <class Use>
  void for_each_chunk(const Array& array, int64_t group, Span keys, int64_t rows, const Use& use) const {
    constexpr int64_t kChunk = 32;
    const Ints& strides = array.strides;
    const float* start = array.as<float>() + group / groups_ * strides[0] + group % groups_ * strides[2];
    for (int64_t key = keys.first; key < keys.end; key += kChunk) {
      const RowMatrix chunk{start + key * strides[1], std::min(kChunk, keys.end - key), array.shape[3],
                            strides[1]};
      for (int64_t row = 0; row < rows; ++row) use(chunk, key - keys.first, row);
    }
  }

  // The block's rows count through the queries of one head after another.
  void attend(int64_t batch, int64_t first_head, int64_t first, int64_t count, const Worker& worker) const {
    const auto queries_of = [&](const Array& array, int64_t head) {
      const Ints& strides = array.strides;
      return array.block(batch * strides[0] + first * strides[1] + (first_head + head) * strides[2],
                         strides[1], strides[3]);
    };
    const auto query_of = [&](int64_t row) {
      return Query{batch, first_head + row / count, first + row % count};
    };
    const int64_t group = batch * groups_ + first_head / (shape_[1] / groups_), height = block_heads_ * count;
    Span keys{keys_, 0};
    for (int64_t i = 0; i < height; ++i) {
      const Span visible = visible_keys(query_of(i)).first;
      if (visible.size() > 0) keys = {std::min(keys.first, visible.first), std::max(keys.end, visible.end)};
    }
    if (keys.size() <= 0) keys = {0, 1};
    float *rows = rows_.of(worker), *scores = scores_.of(worker);
    double* row_sums = row_sums_.of(worker);
    for (int64_t head = 0; head < block_heads_; ++head)
      copy_block(queries_of(q_, head), block_of(rows + head * count * size_, size_), count, size_);
    if (is_direct_) {
      for_each_chunk(k_, group, keys, height, [&](const RowMatrix& chunk, int64_t column, int64_t i) {
        products_.dot_rows(chunk, rows + i * size_, scores + i * keys.size() + column);
      });
    } else {
      multiply(rows, height, key_operand_, group, {0, size_}, keys, scores, worker);
    }
    for (int64_t i = 0; i < height; ++i)
      row_sums[i] = weigh(query_of(i), keys, scores + i * keys.size(), worker);
    if (is_direct_) {
      std::fill_n(rows, height * value_size_, 0);
      for_each_chunk(v_, group, keys, height, [&](const RowMatrix& chunk, int64_t column, int64_t i) {
        products_.add_rows(chunk, scores + i * keys.size() + column, rows + i * value_size_);
      });
    } else {
      multiply(scores, height, value_operand_, group, keys, {0, value_size_}, rows, worker);
    }
    for (int64_t i = 0; i < height; ++i) {
      const std::span<float> row(rows + i * value_size_, value_size_);
      for (float& value : row) value /= static_cast<float>(row_sums[i]);
      if (is_blank(query_of(i), row_sums[i])) std::ranges::fill(row, 0.0f);
    }
    for (int64_t head = 0; head < block_heads_; ++head)
      copy_block(block_of(rows + head * count * value_size_, value_size_), queries_of(y_, head), count,
                 value_size_);
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    for (int64_t item = first; item < end; ++item) {
      const int64_t query = item % blocks_ * block_queries_, head = item / blocks_ * block_heads_;
      attend(head / shape_[1], head % shape_[1], query, std::min(block_queries_, shape_[2] - query), worker);
    }
  }

  const RowProducts& products_ = row_products();
  const TileRoutines& routines_ = tile_routines();
  decltype(LineRoutines::exponentiate) exponentiate_ = line_routines().exponentiate;
  Ints shape_;
  const Array &q_, &k_, &v_, &y_;
  int64_t groups_, keys_, size_, value_size_;
  GemmOperand key_operand_, value_operand_;
  float scale_;
  Blank blank_;
  int64_t first_diagonal_, last_diagonal_;
  std::optional<ScoreOperand> margins_, flags_;
  ScoreProgram program_;
  int64_t blocks_, block_queries_;
  bool is_direct_;
  int64_t block_heads_;
  Scratch<float> rows_, scores_;
  Scratch<double> row_sums_;
  Scratch<float> panel_;
  Scratch<const void*> segments_;
};

// Returns [batch, heads, queries, keys].
Ints mask_shape(const KernelCall& call) {
  Ints shape = call.output().shape;
  require(shape.size() == 4 && shape[3] == kMargins, "an output of three margins for each query");
  shape[3] = 1;
  for (const Array& operand : call.inputs()) {
    if (operand.rank() == 4 && operand.shape[3] != 1) shape[3] = operand.shape[3];
  }
  return shape;
}

// A work item is a query.
class KeyMargins final : public PreparedKernel {
 public:
  explicit KeyMargins(KernelCall& call)
      : shape_(mask_shape(call)),
        margins_(call.output(), shape_, kMargins),
        gap_(static_cast<float>(call.reals("gap", 1)[0])),
        only_adds_(call.integer("only_adds", 0, 1) != 0),
        program_(call, call.inputs(), shape_),
        biases_(call.reserve<float>(shape_[3])) {
    divide(shape_[0] * shape_[1] * shape_[2], 4 * shape_[3]);
  }

 private:
  void run(int64_t first, int64_t end, const Worker& worker) const override {
    const std::span<float> biases(biases_.of(worker), shape_[3]);
    for (int64_t row = first; row < end; ++row) {
      const Query query{row / shape_[2] / shape_[1], row / shape_[2] % shape_[1], row % shape_[2]};
      std::ranges::fill(biases, 0.0f);
      program_.apply(query, {0, shape_[3]}, biases.data(), worker);
      std::array<int32_t, kMargins> found = key_margins(biases, gap_, only_adds_);
      copy_line({reinterpret_cast<std::byte*>(found.data()), DType::i32}, margins_.line(query, 0), kMargins);
    }
  }

  Ints shape_;
  ScoreOperand margins_;
  float gap_;
  bool only_adds_;
  ScoreProgram program_;
  Scratch<float> biases_;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_key_margins(KernelCall& call) {
  return std::make_unique<KeyMargins>(call);
}

std::unique_ptr<PreparedKernel> prepare_attention(KernelCall& call) {
  return std::make_unique<Attention>(call);
}

}  // namespace kiln::cpu
