#pragma once

#include <memory>
#include <vector>

namespace gpurun::cpu {

/// The calling thread and its helpers, all with denormal numbers flushed to zero.
///
/// Part p of a task goes to thread p, whose cache holds that part's data from the task before. But
/// the caller takes over any part that has not begun when its own is done, and a waiting thread
/// soon gives up its core. So jobs that share cores do not spin for a thread that is not running.
class ThreadPool {
 public:
  using Call = void (*)(const void* task, int part);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Makes this the pool that the calling thread's loops use.
  void enter();
  [[nodiscard]] static ThreadPool& current();

  [[nodiscard]] int size() const { return static_cast<int>(helpers_.size()) + 1; }
  /// Calls call(task, part) for each of `parts` parts, at most `size`, side by side. Once all have
  /// ended, the first part's exception is rethrown.
  void run(int parts, Call call, const void* task);

 private:
  class Helper;

  std::vector<std::unique_ptr<Helper>> helpers_;
};

}  // namespace gpurun::cpu
