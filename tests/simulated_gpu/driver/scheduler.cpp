#include "tests/simulated_gpu/driver/scheduler.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <queue>
#include <thread>
#include <tuple>
#include <utility>

#include "tests/simulated_gpu/driver/journal.h"
#include "tests/simulated_gpu/driver/memory.h"
#include "tests/simulated_gpu/driver/record.h"

namespace gpurun::simulated_driver {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPoll{1};
/// How long work that peers wait for may lie unasked. A real card needs no asking, so without this
/// a rank that waits in MPI would hold up the others' collectives for ever.
constexpr std::chrono::milliseconds kTimeout{250};
/// For each kernel and library call of a slow card: far more than a small model's take.
constexpr std::chrono::milliseconds kSlowness{1};

struct Queue {
  std::map<TaskId, Task> pending;
  std::map<TaskId, Clock::time_point> due;  // The pending tasks that peers wait for.
  TaskId last = 0;
  TaskId last_job = 0;
  bool exiting = false;
};

/// False if the task has to be tried again.
bool execute(TaskId id, const Task& task) {
  Context& context = *task.context;
  if (!task.job || context.ruin != CUDA_SUCCESS) return true;
  const Job& job = *task.job;
  if (context.card.dies_after != 0 && context.computed >= context.card.dies_after) {
    context.ruin = CUDA_ERROR_LAUNCH_FAILED;
    return true;
  }
  const Activity named(job.name);
  Context* const outer = std::exchange(current_or_null(), &context);
  Progress progress = Progress::done;
  begin_traffic();
  try {
    progress = job.work();
  } catch (const Refusal& refusal) {
    context.ruin = refusal.status;
  }
  current_or_null() = outer;
  if (progress == Progress::waiting) return false;
  if (progress == Progress::failed) context.ruin = CUDA_ERROR_LAUNCH_FAILED;
  journal_run(id);
  if (job.kind == JobKind::timestamp) context.timing = !context.timing;
  if (job.computes()) {
    if (!context.timing) ++context.computed;
    if (context.card.slow) std::this_thread::sleep_for(kSlowness);
    tally("ran:" + job.name);
  }
  return true;
}

struct Needed {
  std::size_t blockers = 0;
  TaskIds followers;
};

/// The pending tasks among the targets and before them.
std::map<TaskId, Needed> needed_for(const TaskIds& targets) {
  std::map<TaskId, Needed> needed;
  TaskIds unvisited;
  const auto reach = [&](TaskId id) {
    if (is_finished(id)) return false;
    if (needed.try_emplace(id).second) unvisited.push_back(id);
    return true;
  };
  for (const TaskId id : targets) reach(id);
  while (!unvisited.empty()) {
    const TaskId id = unvisited.back();
    unvisited.pop_back();
    for (const TaskId before : the<Queue>().pending.at(id).after) {
      if (!reach(before)) continue;
      ++needed[id].blockers;
      needed[before].followers.push_back(id);
    }
  }
  return needed;
}

/// Among tasks that may run, the highest goes first. Points in a stream hold nothing back. Rounds
/// take turns to favour the latest task, the newest stream and the oldest stream: the last two
/// between them reverse every pair that two streams leave unordered.
using Priority = std::tuple<bool, int, TaskId>;
Priority priority_of(TaskId id) {
  const Task& task = the<Queue>().pending.at(id);
  constexpr int kLaneWeights[] = {0, 1, -1};
  return {!task.job, kLaneWeights[task.context->rounds % 3] * task.lane, id};
}

enum class Asker { host, peers };

/// Runs what the targets depend on, as far as peers allow. What runs unasked by the host stays in
/// the queue as a mere point, so that the host's waits do not depend on when it ran.
void run_up_to(const TaskIds& targets, Asker asker) {
  auto& queue = the<Queue>();
  std::map<TaskId, Needed> needed = needed_for(targets);
  std::priority_queue<Priority> ready;
  for (const auto& [id, need] : needed) {
    if (need.blockers == 0) ready.push(priority_of(id));
  }
  Context* chooser = nullptr;
  while (!ready.empty()) {
    const auto [is_point, lane, id] = ready.top();
    ready.pop();
    Task& task = queue.pending.at(id);
    if (!execute(id, task)) continue;
    if (!is_point && !ready.empty()) chooser = task.context;
    task.job.reset();
    if (asker == Asker::host) queue.pending.erase(id);
    queue.due.erase(id);
    for (const TaskId follower : needed[id].followers) {
      if (--needed[follower].blockers == 0) ready.push(priority_of(follower));
    }
  }
  if (chooser) ++chooser->rounds;
  hide_device_memory();
}

void serve_peers() {
  auto& queue = the<Queue>();
  for (auto pause = kTimeout;;) {
    std::this_thread::sleep_for(pause);
    const std::scoped_lock lock(the<Lock>());
    if (queue.exiting) return;
    TaskIds overdue;
    for (const auto& [id, time] : queue.due) {
      if (time <= Clock::now()) overdue.push_back(id);
    }
    run_up_to(overdue, Asker::peers);
    const auto is_due = [&](TaskId id) { return queue.due.contains(id); };
    pause = std::ranges::any_of(overdue, is_due) ? kPoll : kTimeout / 10;
    save_record();
  }
}

void start_serving_peers() {
  std::atexit([] {
    if (!is_initialised()) return;
    const std::scoped_lock lock(the<Lock>());
    the<Queue>().exiting = true;
  });
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(serve_peers).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

TaskId submit(Task task) {
  auto& queue = the<Queue>();
  const TaskId id = ++queue.last;
  journal_issue(id, task);
  if (task.job) queue.last_job = id;
  if (task.job && task.job->kind == JobKind::collective) {
    static bool serving = false;
    if (!std::exchange(serving, true)) start_serving_peers();
    queue.due[id] = Clock::now() + kTimeout;
  }
  queue.pending[id] = std::move(task);
  return id;
}

bool is_finished(TaskId id) { return !the<Queue>().pending.contains(id); }

void forbid_behind_collectives(const Context& context) {
  const auto& queue = the<Queue>();
  for (const auto& [id, time] : queue.due) {
    require(queue.pending.at(id).context != &context,
            "it may wait for a queued collective, and so for ever if a peer is lost");
  }
}

bool advance(const TaskIds& targets) {
  if (std::ranges::all_of(targets, is_finished)) return true;
  run_up_to(targets, Asker::host);
  if (!std::ranges::all_of(targets, is_finished)) return false;
  journal_wait(std::ranges::max(targets) >= the<Queue>().last_job);
  return true;
}

void finish(const TaskIds& targets) {
  if (std::ranges::all_of(targets, is_finished)) return;
  tally("blocking_waits");
  while (!advance(targets)) {
    the<Lock>().unlock();
    std::this_thread::sleep_for(kPoll);
    the<Lock>().lock();
  }
}

void finish_all(const Context& context) {
  TaskIds targets;
  for (const auto& [id, task] : the<Queue>().pending) {
    if (task.context == &context && task.job) targets.push_back(id);
  }
  finish(targets);
}

}  // namespace gpurun::simulated_driver
