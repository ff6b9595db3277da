#include "trainer/backend/cpu/thread_pool.h"

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "common/core/error.h"
#include "common/core/spin_pause.h"

namespace gpurun::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// How long a thread that waits keeps its core, and then offers it to others, before it sleeps.
struct Timeout {
  std::chrono::microseconds spinning, awake;
};
/// Nothing waits for an idle helper, so it gives way soon. But waking it takes as long as a small
/// step, so it sleeps only in a real pause.
constexpr Timeout kForWork{std::chrono::microseconds(30), std::chrono::milliseconds(2)};
/// To yield would cost the caller its whole turn on a shared core. A sleeper gets the core back.
constexpr Timeout kForHelper{std::chrono::microseconds(300), std::chrono::microseconds(300)};

thread_local ThreadPool* entered = nullptr;

/// The moments of a weight that gets no gradient decay into denormal numbers, on which many
/// processors are a hundred times slower. The setting is per thread.
void flush_denormals([[maybe_unused]] bool flush) {
#if defined(__x86_64__)
  _MM_SET_FLUSH_ZERO_MODE(flush ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
  _MM_SET_DENORMALS_ZERO_MODE(flush ? _MM_DENORMALS_ZERO_ON : _MM_DENORMALS_ZERO_OFF);
#endif
}

std::exception_ptr attempt(ThreadPool::Call call, const void* task, int part) {
  try {
    call(task, part);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

/// A thread, and the part that is on offer to it.
class alignas(64) ThreadPool::Helper {
 public:
  explicit Helper(int part) : part_(part), thread_([this] { serve(); }) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    announce(State::dismissed);
    thread_.join();
  }

  void offer(Call call, const void* task) {
    call_ = call;
    task_ = task;
    announce(State::offered);
  }

  /// Does the part on the calling thread, unless another has begun it.
  void take() {
    State expected = State::offered;
    if (state_ != expected || !state_.compare_exchange_strong(expected, State::taken)) return;
    failure_ = attempt(call_, task_, part_);
    announce(State::idle);
  }

  /// Returns what the part has thrown.
  std::exception_ptr await_done() {
    await(kForHelper, [this] { return state_ == State::idle; });
    return failure_;
  }

 private:
  enum class State { idle, offered, taken, dismissed };

  void serve() {
    flush_denormals(true);
    while (state_ != State::dismissed) {
      take();
      await(kForWork, [this] {
        const State state = state_;
        return state == State::offered || state == State::dismissed;
      });
    }
  }

  void announce(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

  /// It waits for a thread of this process, which the supervisor's deadline covers.
  template <typename Condition>
  void await(const Timeout& spin_times, const Condition& holds) {
    const Clock::time_point began = Clock::now();
    while (!holds()) {
      const Clock::duration waited = Clock::now() - began;
      if (waited < spin_times.spinning) {
        spin_pause();
      } else if (waited < spin_times.awake) {
        std::this_thread::yield();
      } else {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        changed_.wait(lock, holds);
        --sleepers_;
      }
    }
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<int> sleepers_ = 0;
  Call call_ = nullptr;
  const void* task_ = nullptr;
  std::exception_ptr failure_;
  int part_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

ThreadPool::ThreadPool(int threads) {
  for (int part = 1; part < threads; ++part) helpers_.push_back(std::make_unique<Helper>(part));
}

ThreadPool::~ThreadPool() {
  if (entered != this) return;
  entered = nullptr;
  flush_denormals(false);
}

void ThreadPool::enter() {
  entered = this;
  flush_denormals(true);
}

ThreadPool& ThreadPool::current() {
  ensure(entered != nullptr, "a thread pool has been entered");
  return *entered;
}

void ThreadPool::run(int parts, Call call, const void* task) {
  const auto helpers = std::span(helpers_).first(static_cast<std::size_t>(parts - 1));
  for (const auto& helper : helpers) helper->offer(call, task);
  std::exception_ptr failure = attempt(call, task, 0);
  for (const auto& helper : helpers) helper->take();
  for (const auto& helper : helpers) {
    std::exception_ptr thrown = helper->await_done();
    if (!failure) failure = std::move(thrown);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gpurun::cpu
