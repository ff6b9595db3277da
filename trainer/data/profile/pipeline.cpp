#include "trainer/data/profile/pipeline.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gpurun {
namespace {

class Pipeline {
 public:
  Pipeline(const std::function<bool(int)>& fetch, std::span<const PipelineStage> stages)
      : fetch_(fetch), stages_(stages), turns_(stages.size() + 1) {}

  void work(int worker) {
    std::int64_t batch = 0;
    try {
      do {
        batch = batches_++;
      } while (carry(worker, batch));
    } catch (...) {
      end_at(batch, std::current_exception());
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// How many batches have been through a stage.
  using Turn = std::atomic<std::int64_t>;

  /// False if there is no such batch, or an earlier one has failed.
  bool carry(int worker, std::int64_t batch) {
    if (!await(turns_.back(), batch)) return false;
    if (!fetch_(worker)) {
      end_at(batch, nullptr);
      return false;
    }
    pass(turns_.back());
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      if (stages_[i].in_order && !await(turns_[i], batch)) return false;
      stages_[i].run(worker);
      if (stages_[i].in_order) pass(turns_[i]);
    }
    return true;
  }

  bool await(const Turn& turn, std::int64_t batch) {
    const auto over = [&] { return turn == batch || last_ < batch; };
    if (!over()) {
      // Most waits are shorter than it takes to wake a sleeping core.
      const auto timeout = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
      while (!over() && std::chrono::steady_clock::now() < timeout) std::this_thread::yield();
    }
    if (!over()) {
      std::unique_lock lock(mutex_);
      moved_.wait(lock, over);
    }
    return last_ >= batch;
  }

  void pass(Turn& turn) {
    const std::scoped_lock lock(mutex_);
    ++turn;
    moved_.notify_all();
  }

  void end_at(std::int64_t batch, std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    if (batch < last_) {
      last_ = batch;
      failure_ = std::move(failure);
    }
    moved_.notify_all();
  }

  const std::function<bool(int)>& fetch_;
  std::span<const PipelineStage> stages_;
  std::vector<Turn> turns_;  ///< By stage, and then that of fetching.
  std::atomic<std::int64_t> batches_ = 0;
  std::atomic<std::int64_t> last_ = INT64_MAX;  ///< The batch that was not there, or failed.
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable moved_;
};

}  // namespace

int pipeline_workers(int threads) {
  // Cutting rows and writing files are done in order, and keep no more than these busy.
  constexpr int kMostWorkers = 6;
  return std::clamp(threads, 1, kMostWorkers);
}

void run_pipeline(int workers, const std::function<bool(int)>& fetch,
                  std::span<const PipelineStage> stages) {
  Pipeline pipeline(fetch, stages);
  {
    std::vector<std::jthread> helpers;
    for (int worker = 1; worker < workers; ++worker) {
      try {
        helpers.emplace_back([&pipeline, worker] { pipeline.work(worker); });
      } catch (const std::system_error&) {
        break;  // A limit on threads costs only time.
      }
    }
    pipeline.work(0);
  }
  pipeline.rethrow();
}

}  // namespace gpurun
