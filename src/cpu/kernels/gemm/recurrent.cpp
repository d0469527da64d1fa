// A recurrent layer runs one direction after the other, so that only one's weights need to stay in the cache.
// Each has a phase that reads the initial states, and then one for each stage of each step. A work item is a
// tile of some sequences by some hidden units. It multiplies the whole hidden state by those units' panels of
// each gate, and applies the cell while the products are in the cache. Only the hidden state passes between
// items, through two buffers that the phases take in turn.

#include <hwy/cache_control.h>

#include <list>

#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/gemm/panels.h"
#include "cpu/kernels/kernel.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMostCellVectors = 64;

class Recurrent final : public PreparedKernel {
 public:
  explicit Recurrent(KernelCall& call)
      : initial_(call.input(0)),
        panels_(call.input(1)),
        x_(call.input(2)),
        y_(call.output()),
        parameters_(call.integer("has_parameters", 0, 1) ? &call.input(3) : nullptr),
        lengths_(call.integer("has_lengths", 0, 1) ? &call.input(parameters_ ? 4 : 3) : nullptr),
        backwards_(call.integer("backwards", 0, 1)) {
    read_gates(call);
    read_shapes();
    read_updates(call);
    choose_tile(call.threads());
    const int64_t items = ceil_div(hidden_, units_) * ceil_div(batch_, rows_);
    states_.resize(element_count(Ints{items, state_count_, tile_size()}));
    exchanged_.resize(element_count(Ints{2, batch_, hidden_}));
    products_ = call.reserve<float>(gates_ * tile_size());
    staging_ = call.reserve<float>(operand_count() * Evaluator::kCapacity);
    addresses_ = call.reserve<const void*>(operand_count());
    segments_ = call.reserve<const void*>(rows_);
    constexpr int64_t kProductsPerElement = 8;  // This many multiply-adds take as long as moving an element.
    divide(items, gates_ * hidden_ * units_ * std::max<int64_t>(rows_, 2) / kProductsPerElement);
  }

  int64_t phase_count() const override { return directions_ * phases_per_direction(); }

 private:
  struct Update {
    Update(KernelCall& call, int64_t target, Program code)
        : state(target), program(std::move(code)), evaluator(call, program) {}

    int64_t state;
    Program program;
    Evaluator evaluator;
  };

  struct Stage {
    int64_t first_gate = 0, gates = 0;
    std::list<Update> updates;  // An evaluator refers to its program, so an update must not move.
  };

  struct Tile {
    int64_t direction, first_row, rows, first_unit, units;
    float* states;
  };

  int64_t phases_per_direction() const { return 1 + steps_ * std::ssize(stages_); }
  int64_t tile_size() const { return rows_ * units_; }
  int64_t parameter_count() const { return parameters_ ? parameters_->shape[0] : 0; }
  int64_t operand_count() const { return 2 * gates_ + state_count_ + parameter_count(); }

  void read_gates(const KernelCall& call) {
    for (const int64_t gates : call.integers("gates")) {
      require(gates > 0 && gates <= kMostCellVectors - gates_, "a few gates in each stage");
      stages_.push_back({gates_, gates});
      gates_ += gates;
    }
  }

  void read_shapes() {
    require(gates_ > 0 && initial_.rank() == 3 && x_.rank() == 3 && panels_.rank() == 4,
            "states and inputs of 3 axes, and packed weights");
    steps_ = x_.shape[0], batch_ = x_.shape[1], state_count_ = initial_.shape[0];
    directions_ = panels_.shape[0] / gates_, hidden_ = panels_.shape[2];
    width_ = panel_width_of(panels_, directions_ * gates_, hidden_, hidden_);
    const int64_t units = directions_ * hidden_;
    require(state_count_ > 0 && initial_.shape == Ints{state_count_, batch_, units} &&
                x_.shape[2] == units * gates_ && y_.shape == Ints{steps_ + state_count_, batch_, units},
            "states, weights, inputs and an output whose sizes match");
    require(!parameters_ || (parameters_->rank() == 2 && parameters_->shape[1] == units),
            "parameters for each hidden unit");
    require(!lengths_ || (lengths_->dtype == DType::i32 && lengths_->shape == Ints{batch_}),
            "an i32 length for each sequence");
    require(operand_count() <= kMostCellVectors, "a few states and parameters");
  }

  void read_updates(KernelCall& call) {
    const Program& joined = call.program();
    for (const Instruction& instruction : joined.code()) {
      require(instruction.op != ScalarOp::input ||
                  (instruction.type == DType::f32 && instruction.args[0] < operand_count()),
              "a program that reads only the cell's f32 operands");
    }
    const auto count = std::ssize(call.integers("results"));
    const Ints results = call.integers("results", count, 0, joined.result()),
               stages = call.integers("stages", count, 0, std::ssize(stages_) - 1),
               states = call.integers("states", count, 0, state_count_ - 1);
    for (int64_t i = 0; i < count; ++i) {
      const auto result = static_cast<int>(results[i]);
      require(joined.type_of(result) == DType::f32, "updates that give f32");
      stages_[stages[i]].updates.emplace_back(call, states[i], joined.pruned(result));
    }
  }

  // Long rows make the inputs stream and the programs cheap, but every thread needs a tile.
  void choose_tile(int threads) {
    constexpr int64_t kMostRows = 8 * kTileRows, kMostElements = 8192;
    const int64_t row_tiles = ceil_div(batch_, kMostRows);
    rows_ = std::min(batch_, round_up(ceil_div(batch_, row_tiles), kTileRows));
    const int64_t wanted = threads == 1 ? 1 : ceil_div(2 * threads, row_tiles);
    const int64_t column_tiles = std::max(wanted, ceil_div(rows_ * hidden_, kMostElements));
    units_ = std::min(
        {round_up(ceil_div(hidden_, column_tiles), width_), hidden_, Evaluator::kCapacity / width_ * width_});
  }

  Tile tile_of(int64_t item, int64_t direction) const {
    const int64_t row_tiles = ceil_div(batch_, rows_);
    const int64_t row = item % row_tiles * rows_, unit = item / row_tiles * units_;
    return {direction,
            row,
            std::min(rows_, batch_ - row),
            unit,
            std::min(units_, hidden_ - unit),
            &states_[item * state_count_ * tile_size()]};
  }

  // Returns the tile's part of array[index]. The array's last axis has `gates` vectors for each direction.
  Block part_of(const Array& array, int64_t index, const Tile& tile, int64_t gate = 0,
                int64_t gates = 1) const {
    const int64_t column = (tile.direction * gates + gate) * hidden_ + tile.first_unit;
    const int64_t row_stride = array.rank() == 3 ? array.strides[1] : 0;
    return array.block(index * array.strides[0] + tile.first_row * row_stride + column * array.strides.back(),
                       row_stride, array.strides.back());
  }
  static Block from_row(Block block, int64_t row) {
    block.data += row * block.row_stride * size_of(block.dtype);
    return block;
  }
  Block state_of(const Tile& tile, int64_t state) const {
    return block_of(tile.states + state * tile_size(), tile.units);
  }
  float* hidden_after(int64_t phase, const Tile& tile) const {
    return &exchanged_[(phase % 2 * batch_ + tile.first_row) * hidden_];
  }
  bool is_live(const Tile& tile, int64_t row, int64_t step) const {
    return !lengths_ || step < lengths_->as<int32_t>()[(tile.first_row + row) * lengths_->strides[0]];
  }

  // It also prefetches the gate's inputs, which lie far apart and have long left the cache.
  void multiply(const Tile& tile, int64_t gate, int64_t step, const Worker& worker) const {
    float* products = products_.of(worker) + gate * tile_size();
    const std::span<const float> hidden(hidden_after(worker.phase - 1, tile), tile.rows * hidden_);
    // Most sequences start from zeros.
    if (std::ranges::all_of(hidden, [](float value) { return value == 0; })) {
      std::fill_n(products, tile.rows * tile.units, 0.0f);
      return;
    }
    const Block inputs = part_of(x_, step, tile, gate, gates_).transposed();
    const void** segments = segments_.of(worker);
    for (int64_t row = 0; row < tile.rows; ++row) segments[row] = &hidden[row * hidden_];
    const float* panel = panels_.as<float>() + (tile.direction * gates_ + gate) * panels_.strides[0] +
                         tile.first_unit / width_ * panels_.strides[1];
    for (int64_t done = 0; done < tile.units; done += width_, panel += panels_.strides[1]) {
      for (int64_t unit = done; unit < std::min(done + width_, tile.units); unit += kPanelStep) {
        const Block column = from_row(inputs, unit).transposed();
        for (int64_t row = 0; row < tile.rows; ++row) hwy::Prefetch(from_row(column, row).data);
      }
      const float* next = done + width_ < tile.units ? panel + panels_.strides[1] : nullptr;
      routines_.multiply(
          {segments, 1, hidden_, panel, width_, tile.rows, std::min(width_, tile.units - done), next},
          Destination::of_accumulators(products + done, tile.units));
    }
  }

  // Updates the states of some rows, which must be all live, in place.
  void apply_cell(const Tile& tile, int64_t first, int64_t rows, const Stage& stage, int64_t step,
                  const Worker& worker) const {
    const std::span<const void*> addresses(addresses_.of(worker), operand_count());
    const auto read = [&](int64_t operand, Block whole) {
      const Block from = from_row(whole, first);
      float* staged = staging_.of(worker) + operand * Evaluator::kCapacity;
      const bool in_place =
          from.dtype == DType::f32 && from.column_stride == 1 && (rows == 1 || from.row_stride == tile.units);
      if (!in_place) copy_block(from, block_of(staged, tile.units), rows, tile.units);
      addresses[operand] = in_place ? static_cast<const void*>(from.data) : staged;
    };
    for (int64_t gate = 0; gate < gates_; ++gate) {
      read(gate, part_of(x_, step, tile, gate, gates_));
      read(gates_ + gate, block_of(products_.of(worker) + gate * tile_size(), tile.units));
    }
    for (int64_t i = 0; i < state_count_; ++i) read(2 * gates_ + i, state_of(tile, i));
    for (int64_t i = 0; i < parameter_count(); ++i)
      read(2 * gates_ + state_count_ + i, part_of(*parameters_, i, tile));
    for (const Update& update : stage.updates)
      update.evaluator.run(addresses, from_row(state_of(tile, update.state), first).data, rows * tile.units,
                           worker);
  }

  void run_stage(const Tile& tile, const Stage& stage, int64_t step, const Worker& worker) const {
    for (int64_t gate = stage.first_gate; gate < stage.first_gate + stage.gates; ++gate)
      multiply(tile, gate, step, worker);
    // A long row is read where it lies. Short ones are copied together, so that the programs run less often.
    constexpr int64_t kLongRow = 96;
    const int64_t together = tile.units >= kLongRow ? 1 : Evaluator::kCapacity / tile.units;
    for (int64_t row = 0, rows = 0; row < tile.rows; row += rows) {
      const bool are_live = is_live(tile, row, step);
      rows = 1;
      while (rows < together && row + rows < tile.rows && is_live(tile, row + rows, step) == are_live) ++rows;
      if (are_live) apply_cell(tile, row, rows, stage, step, worker);
      if (&stage != &stages_.back()) continue;
      float zero = 0;
      const Block output =
          are_live ? from_row(state_of(tile, 0), row) : Block{block_of(&zero).data, DType::f32, 0, 0};
      copy_block(output, from_row(part_of(y_, step, tile), row), rows, tile.units);
    }
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    const auto [direction, phase] = std::div(worker.phase, phases_per_direction());
    for (int64_t item = first; item < end; ++item) {
      const Tile tile = tile_of(item, direction);
      const auto copy = [&](Block from, Block to) { copy_block(from, to, tile.rows, tile.units); };
      if (phase == 0) {
        for (int64_t i = 0; i < state_count_; ++i) copy(part_of(initial_, i, tile), state_of(tile, i));
      } else {
        const auto [turn, stage] = std::div(phase - 1, int64_t{std::ssize(stages_)});
        run_stage(tile, stages_[stage], backwards_ || tile.direction == 1 ? steps_ - 1 - turn : turn, worker);
      }
      copy(state_of(tile, 0), block_of(hidden_after(worker.phase, tile) + tile.first_unit, hidden_));
      for (int64_t i = 0; phase + 1 == phases_per_direction() && i < state_count_; ++i)
        copy(state_of(tile, i), part_of(y_, steps_ + i, tile));
    }
  }

  const TileRoutines& routines_ = tile_routines();
  const Array &initial_, &panels_, &x_, &y_, *parameters_, *lengths_;
  bool backwards_;
  std::vector<Stage> stages_;
  int64_t gates_ = 0, state_count_ = 0, steps_ = 0, batch_ = 0, directions_ = 0, hidden_ = 0;
  int64_t width_ = 0;
  int64_t rows_ = 0, units_ = 0;  // This is the size of a whole tile.
  // These outlast a phase. Each item writes only its own part of them.
  mutable std::vector<float> states_, exchanged_;
  Scratch<float> products_, staging_;
  Scratch<const void*> addresses_, segments_;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_recurrent(KernelCall& call) {
  return std::make_unique<Recurrent>(call);
}

}  // namespace kiln::cpu
