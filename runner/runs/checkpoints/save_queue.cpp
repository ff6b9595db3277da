#include "runner/runs/checkpoints/save_queue.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "common/core/descriptor.h"
#include "common/core/error.h"

namespace gpurun {

using Clock = std::chrono::steady_clock;

struct SaveQueue::Shared {
  const Descriptor pieces{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;  ///< Guards the members below.
  std::condition_variable changed;
  std::deque<Task> tasks;
  std::optional<Clock::time_point> began;  ///< The task in hand.
  bool holds_piece = false;                ///< It is a piece, and has not been counted.
  bool closing = false;

  void drop(const std::deque<Task>::iterator& first, const std::deque<Task>::iterator& last) {
    const auto count = std::ranges::count(first, last, Task::Kind::piece, &Task::kind);
    ::eventfd_write(pieces.get(), count);
    tasks.erase(first, last);
  }

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closing || !tasks.empty(); });
      if (closing) return;
      Task task = std::move(tasks.front());
      tasks.pop_front();
      began = Clock::now();
      holds_piece = task.kind == Task::Kind::piece;
      lock.unlock();
      std::exchange(task.work, nullptr)();
      lock.lock();
      if (std::exchange(holds_piece, false)) ::eventfd_write(pieces.get(), 1);
      began.reset();
      changed.notify_all();
    }
  }
};

SaveQueue::SaveQueue() : shared_(std::make_shared<Shared>()) {
  if (!shared_->pieces) throw_errno("", "create an event descriptor");
  std::thread([shared = shared_] { shared->serve(); }).detach();
}

SaveQueue::~SaveQueue() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->changed.notify_all();
}

void SaveQueue::push(Task task) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->tasks.push_back(std::move(task));
  shared_->changed.notify_all();
}

void SaveQueue::skip_checkpoints_beyond(std::int64_t keep) {
  const std::scoped_lock lock(shared_->mutex);
  std::deque<Task>& tasks = shared_->tasks;
  constexpr Task::Kind kEnd = Task::Kind::end_of_checkpoint;
  // The first end may be that of a checkpoint whose pieces are on the disk.
  while (std::ranges::count(tasks, kEnd, &Task::kind) - 1 > keep) {
    const auto first = std::ranges::find(tasks, kEnd, &Task::kind) + 1;
    const auto last = std::ranges::find(first, tasks.end(), kEnd, &Task::kind) + 1;
    shared_->drop(first, last);
  }
}

bool SaveQueue::drop_saves() {
  const std::scoped_lock lock(shared_->mutex);
  const auto saves = std::ranges::stable_partition(
      shared_->tasks, [](const Task& task) { return task.kind == Task::Kind::other; });
  const bool held = std::exchange(shared_->holds_piece, false);
  if (held) ::eventfd_write(shared_->pieces.get(), 1);
  if (saves.empty()) return held;
  shared_->drop(saves.begin(), saves.end());
  return true;
}

std::int64_t SaveQueue::take_count_of_pieces() {
  eventfd_t count = 0;
  return ::eventfd_read(shared_->pieces.get(), &count) == 0 ? static_cast<std::int64_t>(count) : 0;
}

pollfd SaveQueue::signal() const { return {.fd = shared_->pieces.get(), .events = POLLIN}; }

std::chrono::milliseconds SaveQueue::busy_for() const {
  const std::scoped_lock lock(shared_->mutex);
  const auto now = Clock::now();
  return std::chrono::ceil<std::chrono::milliseconds>(now - shared_->began.value_or(now));
}

bool SaveQueue::wait(std::chrono::milliseconds timeout, const std::function<void()>& check) const {
  const auto is_done = [&] { return !shared_->began && shared_->tasks.empty(); };
  const auto slice = std::min(timeout, std::chrono::milliseconds(100));
  while (true) {
    {
      std::unique_lock lock(shared_->mutex);
      if (shared_->changed.wait_for(lock, slice, is_done)) return true;
    }
    if (busy_for() > timeout) return false;
    if (check) check();
  }
}

}  // namespace gpurun
