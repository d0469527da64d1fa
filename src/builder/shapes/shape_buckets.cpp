// Shapes are bucketed by one scalar, the load, which is the number of elements in the dynamic inputs. Tuning
// points are spaced geometrically from the typical sizes to each end of the ranges, and the boundary between
// two buckets is the geometric mean of their points' loads. Each symbol is then narrowed to the values that
// it can take within the bucket.

#include "builder/shapes/shape_buckets.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "ir/control.h"
#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/dim_values.h"
#include "ops/movement/pad.h"
#include "ops/movement/resize.h"
#include "ops/movement/view.h"
#include "ops/reduction/pool.h"
#include "plan/control.h"

namespace kiln {
namespace {

// The loads of neighbouring tuning points differ by a ratio between these two. The limit on the points to
// each side of the typical one takes precedence, because each point costs a whole build.
constexpr double kLeastRatio = 3, kGreatestRatio = 8;
constexpr int kMostPointsEachWay = 3;

// Returns the number of elements in the inputs whose shapes vary, leaving out those that have an `ignored`
// symbol. It never decreases as a symbol grows.
Dim input_elements(const Graph& graph, const std::vector<bool>& ignored) {
  Dim load;
  for (const GraphIO& input : graph.inputs) {
    const Shape& shape = graph.type(input.value).shape;
    Dim elements = 1;
    for (const Dim& size : shape) {
      if (size.is_constant() || size.symbol_index() >= 0) elements = elements * size;
    }
    const auto is_ignored = [&](const Dim& size) { return mentions(size, ignored); };
    if (!elements.is_constant() && std::ranges::none_of(shape, is_ignored)) load = load + elements;
  }
  return load;
}

bool mentions_symbol(const Dim& size, size_t symbol, size_t symbol_count) {
  std::vector<bool> symbols(symbol_count);
  symbols[symbol] = true;
  return mentions(size, symbols);
}

// Buckets exist for the tiles of contractions. A size that none of them has, such as the length of a cache
// that only attention reads, would multiply the build time for no gain, and outweigh the sizes that matter.
Dim load_of(const Graph& graph) {
  const size_t count = graph.symbols.size();
  std::vector<bool> ignored(count, true);
  bool has_contraction = false;
  for (const Node& node : graph.nodes) {
    if (node.op.traits().pattern != Pattern::contraction) continue;
    has_contraction = true;
    for (const ValueId value : {node.inputs[0], node.outputs[0]}) {
      for (const Dim& size : graph.type(value).shape) {
        for (size_t i = 0; i < count && !size.is_constant(); ++i)
          ignored[i] = ignored[i] && !mentions_symbol(size, i, count);
      }
    }
  }
  if (has_contraction && std::ranges::count(ignored, false) == 0) return 0;
  const Dim load = input_elements(graph, ignored);
  return load.is_constant() ? input_elements(graph, std::vector<bool>(count)) : load;
}

// Networks often need sizes that are multiples of some number. The user's three sizes then share that
// divisor, so tuning points keep it too.
int64_t granule(const Symbol& symbol) {
  return std::max<int64_t>(std::gcd(std::gcd(symbol.min, symbol.typical), symbol.max), 1);
}

// Returns the sizes that lie `part` of the way from the typical ones to an end of the ranges, geometrically.
Ints point_towards(const std::vector<Symbol>& symbols, int64_t Symbol::*end, double part) {
  Ints point;
  for (const Symbol& symbol : symbols) {
    const int64_t step = granule(symbol);
    const auto from = static_cast<double>(std::max<int64_t>(symbol.typical / step, 1)),
               to = static_cast<double>(std::max<int64_t>(symbol.*end / step, 1));
    point.push_back(
        std::clamp<int64_t>(std::llround(from * std::pow(to / from, part)) * step, symbol.min, symbol.max));
  }
  return point;
}

bool can_run_at(const Graph& graph, const Ints& point) {
  try {
    graph.constraints.check(point);
    for (const Node& node : graph.nodes) element_count(evaluate(graph.type(node.outputs[0]).shape, point));
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Returns the points by their loads, which all differ.
std::map<int64_t, Ints> tuning_points(const Graph& graph, const Dim& load) {
  std::map<int64_t, Ints> points = {{load.typical(), typical_values(graph.symbols)}};
  const auto log_load = [](int64_t elements) {
    return std::log(std::max(static_cast<double>(elements), 1.0));
  };
  for (const auto end : {&Symbol::min, &Symbol::max}) {
    const int64_t farthest = load.evaluate(point_towards(graph.symbols, end, 1));
    const double distance = std::abs(log_load(farthest) - log_load(load.typical()));
    if (distance < std::log(kLeastRatio)) continue;
    constexpr double kRoundingSlack = 1e-6;
    const int count =
        std::min(static_cast<int>(std::ceil(distance / std::log(kGreatestRatio) - kRoundingSlack)),
                 kMostPointsEachWay);
    for (int i = 1; i <= count; ++i) {
      const Ints moved = point_towards(graph.symbols, end, static_cast<double>(i) / count);
      // The sizes that the load ignores stay typical, if the graph allows that.
      Ints point = typical_values(graph.symbols);
      for (size_t symbol = 0; symbol < point.size(); ++symbol) {
        if (mentions_symbol(load, symbol, point.size())) point[symbol] = moved[symbol];
      }
      if (!can_run_at(graph, point)) point = moved;
      if (can_run_at(graph, point)) points.emplace(load.evaluate(point), point);
    }
  }
  return points;
}

// Returns the least value of one symbol at which the load exceeds `limit`, with all other symbols at the
// given end of their ranges. If there is none, the result is above the symbol's range.
int64_t first_above(const Graph& graph, const Dim& load, int64_t limit, size_t index,
                    int64_t Symbol::*others) {
  Ints values;
  for (const Symbol& symbol : graph.symbols) values.push_back(symbol.*others);
  int64_t low = graph.symbols[index].min, high = graph.symbols[index].max + 1;
  while (low < high) {
    values[index] = std::midpoint(low, high);
    if (load.evaluate(values) > limit) {
      high = values[index];
    } else {
      low = values[index] + 1;
    }
  }
  return low;
}

class Rebinder {
 public:
  explicit Rebinder(const std::vector<Symbol>& symbols) : symbols_(symbols) {}

  void operator()(Dim& dim) const {
    if (!dim.is_constant()) dim = Dim::decode(dim.encode(), symbols_);
  }
  void operator()(Shape& shape) const { std::ranges::for_each(shape, *this); }
  void operator()(ops::Reshape& step) const { (*this)(step.shape); }
  void operator()(ops::Transpose& /*step*/) const {}
  void operator()(ops::Slice& step) const { both(step.starts, step.sizes); }
  void operator()(ops::Broadcast& step) const { (*this)(step.shape); }
  void operator()(ops::View& op) const {
    for (ops::ViewStep& step : op.steps) std::visit(*this, step);
  }
  void operator()(ops::Conv& op) const { both(op.window.pads_before, op.window.pads_after); }
  void operator()(ops::Pool& op) const { both(op.window.pads_before, op.window.pads_after); }
  void operator()(ops::Pad& op) const { both(op.before, op.after); }
  void operator()(ops::Resize& op) const { (*this)(op.sizes); }
  void operator()(ops::DimValues& op) const { (*this)(op.values); }
  void operator()(ops::Attention& op) const {
    if (op.first_diagonal) (*this)(*op.first_diagonal);
    if (op.last_diagonal) (*this)(*op.last_diagonal);
  }

  // A size in any other op keeps the wider range, under which it has the same value.
  template <class... Ops>
  void any_of(Op& op) const {
    (as<Ops>(op), ...);
  }

 private:
  template <class T>
  void as(Op& op) const {
    if (!op.as<T>()) return;
    T changed = *op.as<T>();
    (*this)(changed);
    op = std::move(changed);
  }

  void both(Shape& a, Shape& b) const {
    (*this)(a);
    (*this)(b);
  }

  const std::vector<Symbol>& symbols_;
};

}  // namespace

std::vector<ShapeBucket> shape_buckets(const Graph& graph) {
  const Dim load = load_of(graph);
  if (load.is_constant() || !effects(graph).empty()) return {{graph.symbols}};
  const std::map<int64_t, Ints> points = tuning_points(graph, load);
  std::vector<ShapeBucket> buckets;
  int64_t below = -1;  // This is the greatest load of the previous bucket.
  for (auto point = points.begin(); point != points.end(); ++point) {
    ShapeBucket& bucket = buckets.emplace_back(ShapeBucket{graph.symbols});
    int64_t limit = load.upper();
    if (const auto next = std::next(point); next != points.end()) {
      const double middle = std::sqrt(static_cast<double>(point->first) * static_cast<double>(next->first));
      limit = std::clamp(static_cast<int64_t>(middle), point->first, next->first - 1);
      bucket.conditions = {limit - load};
    }
    for (size_t i = 0; i < bucket.symbols.size(); ++i) {
      bucket.symbols[i].min = first_above(graph, load, below, i, &Symbol::max);
      bucket.symbols[i].typical = point->second[i];
      bucket.symbols[i].max = first_above(graph, load, limit, i, &Symbol::min) - 1;
    }
    below = limit;
  }
  return buckets;
}

Graph with_symbols(Graph graph, const std::vector<Symbol>& symbols) {
  const Rebinder rebind(symbols);
  for (Value& value : graph.values) rebind(value.type.shape);
  for (Node& node : graph.nodes)
    rebind.any_of<ops::View, ops::Conv, ops::Pool, ops::Pad, ops::Resize, ops::DimValues, ops::Attention>(
        node.op);
  graph.symbols = symbols;
  return graph;
}

}  // namespace kiln
