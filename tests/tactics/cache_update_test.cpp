#include "ops/movement/cache_update.h"

#include "tactics/harness.h"

namespace kiln::test {
namespace {

// The starts fit, cross each end of the cache, and lie as far outside it as they can.
Tensor cache_starts() { return Tensor::of_ints({6}, {0, 4, 6, -2, INT64_MAX, INT64_MIN}); }

// An update in place needs a state's buffer, so tests/python/test_state.py covers it.
TEST_P(Tactics, CacheUpdate) {
  struct Sizes {
    int axis;
    Shape cache;
  };
  for (const auto& [axis, cache] :
       {Sizes{2, {6, 2, 7, 16}}, {3, {6, 2, 5, 7}}, {1, {6, 7, 11}}, {1, {6, 7}}}) {
    for (const bool is_circular : {false, true}) {
      Case test(fmt::format("cache update of {}, circular={}", to_string(cache), is_circular));
      Shape entries = cache;
      entries[axis] = 3;
      check(test.node(ops::CacheUpdate{axis, is_circular},
                      {test.input(cache), test.input(entries), test.input(cache_starts())}));
    }
  }
}

TEST_P(Tactics, CacheUpdateOfDynamicSizes) {
  Case test("dynamic cache update");
  const Dim length = test.graph.add_symbol({"length", 4, 7, 9}),
            count = test.graph.add_symbol({"new", 0, 1, 4});
  test.runs = {{7, 1}, {4, 4}, {9, 0}};
  check(test.node(ops::CacheUpdate{2, true},
                  {test.input({6, 2, length, 8}), test.input({6, 2, count, 8}), test.input(cache_starts())}));
}

}  // namespace
}  // namespace kiln::test
