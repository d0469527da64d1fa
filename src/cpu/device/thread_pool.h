#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace kiln::cpu {

// Threads that help a caller through many short loops. They serve one loop at a time: a caller that finds
// them busy runs its loop alone, so any number of threads may share a pool.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The caller counts as one.
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, worker) for each task below `count`, and allocates nothing. Calls that overlap have
  // different workers, all below size(). `body` must not throw.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, {&body, [](const void* held, int64_t task, int worker) {
                  (*static_cast<const Body*>(held))(task, worker);
                }});
  }

 private:
  struct Loop {
    const void* body;
    void (*call)(const void* body, int64_t task, int worker);
  };
  // A worker starts on the same part of every loop, which is likely to be in its cache, then helps the
  // others.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void run(int64_t count, const Loop& loop);
  void work_on(const Loop& loop, int worker);
  void serve(int worker);
  void sleep_past(uint32_t announcement);
  void announce();
  void stop();

  std::vector<Share> shares_;
  std::mutex in_use_, sleep_;
  std::condition_variable alarm_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<const Loop*> loop_ = nullptr;
  std::atomic<uint32_t> announcements_ = 0;
  std::atomic<int> helping_ = 0;  // Workers that may be looking at loop_.
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kiln::cpu
