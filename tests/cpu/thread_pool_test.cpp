#include "cpu/device/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

namespace kiln::test {
namespace {

// True if each task ran once, and no worker ran two at a time.
bool shares_out_rightly(cpu::ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> runs(count), busy(pool.size());
  std::atomic<bool> overlapped = false;
  pool.for_each(count, [&](int64_t task, int worker) {
    if (busy.at(worker)++ != 0) overlapped = true;
    ++runs[task];
    --busy[worker];
  });
  return !overlapped && std::all_of(runs.begin(), runs.end(), [](const auto& times) { return times == 1; });
}

TEST(ThreadPool, StopsWhileItsWorkersFallAsleep) {
  std::atomic<int> tasks = 0;
  for (int round = 0; round < 400; ++round) {
    cpu::ThreadPool pool(3);
    pool.for_each(4, [&](int64_t, int) { ++tasks; });
    std::this_thread::sleep_for(std::chrono::microseconds(round));
  }
  EXPECT_EQ(tasks, 1600);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    cpu::ThreadPool pool(threads);
    for (const int64_t count : {0, 1, 2, 3, 7, 10000}) EXPECT_TRUE(shares_out_rightly(pool, count));
  }
}

TEST(ThreadPool, ServesSeveralCallers) {
  cpu::ThreadPool pool(3);
  std::atomic<int> right = 0;
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int round = 0; round < 300; ++round) right += shares_out_rightly(pool, round);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right, 1200);
}

TEST(ThreadPool, WakesWorkersThatFellAsleep) {
  using namespace std::chrono_literals;
  cpu::ThreadPool pool(3);
  std::this_thread::sleep_for(20ms);
  std::atomic<int> arrived = 0, met = 0;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  pool.for_each(3, [&](int64_t, int) {
    ++arrived;
    while (arrived < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    met += arrived == 3;
  });
  EXPECT_EQ(met, 3);
}

}  // namespace
}  // namespace kiln::test
