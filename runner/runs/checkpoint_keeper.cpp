#include "runner/runs/checkpoint_keeper.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "trainer/checkpoint/checkpoint.h"

namespace gpurun {
namespace {

// Each checkpoint that waits for the disk is a copy of the model in memory.
constexpr std::int64_t kMostWaitingBytes = std::int64_t{256} << 20;

}  // namespace

struct CheckpointKeeper::Desk {
  std::mutex mutex;
  std::condition_variable idle;
  std::deque<std::pair<std::int64_t, std::shared_ptr<const std::string>>> waiting;
  bool writing = false;
  std::int64_t written_step = 0;
  std::vector<Diagnosis> failures;

  void write_all(const OpenFolder& run, std::int64_t keep) {
    std::unique_lock lock(mutex);
    while (!waiting.empty()) {
      const auto [step, bytes] = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      std::optional<Diagnosis> failure;
      try {
        CheckpointFolder(run.path()).save(step, *bytes, keep);
      } catch (const Error& error) {
        failure = error.diagnoses().front();
      }
      lock.lock();
      if (failure) {
        failures.push_back(*failure);
      } else {
        written_step = step;
      }
    }
    writing = false;
    idle.notify_all();
  }
};

CheckpointKeeper::CheckpointKeeper(OpenFolder run, std::int64_t keep,
                                   std::optional<SoundCheckpoint> start)
    : run_(std::move(run)), keep_(keep), desk_(std::make_shared<Desk>()) {
  if (!start) return;
  desk_->written_step = newest_step_ = start->state.progress.step;
  newest_ = std::make_shared<const std::string>(std::move(start->bytes));
}

void CheckpointKeeper::take(std::int64_t step, std::string bytes) {
  newest_ = std::make_shared<const std::string>(std::move(bytes));
  newest_step_ = step;
  const std::scoped_lock lock(desk_->mutex);
  desk_->waiting.emplace_back(step, newest_);
  const std::int64_t room = std::max<std::int64_t>(1, kMostWaitingBytes / std::ssize(*newest_));
  if (std::ssize(desk_->waiting) > std::min(keep_, room)) desk_->waiting.pop_front();
  if (std::exchange(desk_->writing, true)) return;
  std::thread([desk = desk_, run = run_, keep = keep_] { desk->write_all(run, keep); }).detach();
}

std::optional<SoundCheckpoint> CheckpointKeeper::newest() const {
  if (!newest_) return std::nullopt;
  return SoundCheckpoint{*newest_, read_checkpoint_state(*newest_, "the newest checkpoint")};
}

std::int64_t CheckpointKeeper::written_step() const {
  const std::scoped_lock lock(desk_->mutex);
  return desk_->written_step;
}

std::vector<Diagnosis> CheckpointKeeper::take_failures() {
  const std::scoped_lock lock(desk_->mutex);
  return std::exchange(desk_->failures, {});
}

bool CheckpointKeeper::wait(std::chrono::milliseconds patience) const {
  std::unique_lock lock(desk_->mutex);
  return desk_->idle.wait_for(lock, patience, [&] { return !desk_->writing; });
}

}  // namespace gpurun
