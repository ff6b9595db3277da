#include "runner/supervise/trainer_workers.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "runner/launch/pipe.h"
#include "runner/supervise/exit_text.h"

namespace gpurun {
namespace {

constexpr std::size_t kLogEndBytes = 2000;
constexpr std::size_t kLogEndLines = 6;
// Loading libraries from a busy disk is slow, and no heartbeat can show it.
constexpr std::chrono::seconds kLeastTimeToStart{20};
constexpr std::chrono::seconds kLeastTimeToJoin{10};
// The back end has its own deadline for the GPU's work; this one is for calls that never return.
constexpr std::chrono::minutes kLeastTimeInDriver{5};

std::string remedy_for(const Exited& exited) {
  if (exited.out_of_memory) return "lower resources.memory, or give the job more memory";
  switch (exited.status.signal) {
    case SIGSEGV:
    case SIGABRT:
    case SIGILL:
    case SIGFPE:
      return "unless the signal was sent to it, this is a bug in gpurun; please report it";
    case SIGBUS:
      return "check for a full /dev/shm, and for a cache file that was cut short during the run";
    default:
      return "";
  }
}

double seconds_in(TrainerWorkers::Time time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

std::size_t TrainerWorkers::index_of(int rank) const {
  ensure(rank >= 0 && std::cmp_less(rank, workers_.size()), "a message comes from a planned rank");
  return static_cast<std::size_t>(rank);
}

void TrainerWorkers::greeted(int rank, int pid, Time now) {
  Worker& worker = workers_[index_of(rank)];
  worker.pid = pid;
  worker.heard = worker.worked = worker.advanced = now;
}

void TrainerWorkers::beat(int rank, const Heartbeat& heartbeat, Time now) {
  Worker& worker = workers_[index_of(rank)];
  worker.heard = now;
  if (!heartbeat.waits || heartbeat.collectives != worker.heartbeat.collectives)
    worker.advanced = now;
  if (std::exchange(worker.heartbeat, heartbeat) != heartbeat) worker.worked = now;
}

void TrainerWorkers::reset_silence(Time now) {
  for (Worker& worker : workers_) worker.heard = worker.worked = worker.advanced = now;
}

void TrainerWorkers::ready(int rank) { workers_[index_of(rank)].ready = true; }

void TrainerWorkers::reached(int rank, Stage stage) { workers_[index_of(rank)].stage = stage; }

void TrainerWorkers::finished(int rank, TrainingOutcome outcome) {
  workers_[index_of(rank)].outcome = std::move(outcome);
}

void TrainerWorkers::wrote(int rank, std::string_view text) {
  std::string& end = rank == kNoRank ? launcher_log_end_ : workers_[index_of(rank)].log_end;
  keep_tail(end, text, kLogEndBytes);
}

bool TrainerWorkers::any_ready() const { return std::ranges::any_of(workers_, &Worker::ready); }

bool TrainerWorkers::all_ready() const { return std::ranges::all_of(workers_, &Worker::ready); }

bool TrainerWorkers::any_training() const {
  return std::ranges::count(workers_, Stage::training, &Worker::stage) > 0;
}

Stage TrainerWorkers::stage_of(int rank) const { return workers_[index_of(rank)].stage; }

std::optional<int> TrainerWorkers::subject_of(const Diagnosis& diagnosis) const {
  for (int rank = 0; std::cmp_less(rank, workers_.size()); ++rank) {
    if (diagnosis.where == fmt::format("rank {}", rank)) return rank;
  }
  return std::nullopt;
}

bool TrainerWorkers::has_finished(int rank) const {
  return workers_[index_of(rank)].outcome.has_value();
}

bool TrainerWorkers::all_finished() const {
  return std::ranges::all_of(workers_, [](const Worker& w) { return w.outcome.has_value(); });
}

std::vector<TrainingOutcome> TrainerWorkers::take_outcomes() {
  std::vector<TrainingOutcome> outcomes;
  if (!all_finished()) return outcomes;
  for (Worker& worker : workers_) outcomes.push_back(std::move(*worker.outcome));
  return outcomes;
}

std::optional<Diagnosis> TrainerWorkers::find_stall(Time now, Time timeout) const {
  const Time limit = all_ready() ? timeout : std::max<Time>(timeout, kLeastTimeToStart);
  const Time idle_limit = on_gpus_ ? std::max<Time>(limit, kLeastTimeInDriver) : limit;
  const auto overdue = [&](const Worker& w) {
    return !w.outcome && (now - w.heard > limit || now - w.worked > idle_limit);
  };
  if (std::ranges::none_of(workers_, overdue)) return std::nullopt;

  // The first to be overdue may only be waiting. One that has fallen silent is at fault before one
  // that is idle, and among the idle it is the one that the others have left behind.
  const auto is_silent = [&](const Worker& w) { return now - w.heard > limit / 2; };
  const auto culprit = std::ranges::min_element(workers_, {}, [&](const Worker& w) {
    return std::tuple(w.outcome.has_value(), !is_silent(w), now - w.worked <= limit / 2,
                      w.heartbeat.collectives);
  });
  const auto rank = static_cast<int>(culprit - workers_.begin());
  if (culprit->pid == 0) {
    return blame(rank, fmt::format("did not start within {:g} s", seconds_in(limit)), "");
  }
  return blame(rank,
               fmt::format("is frozen: it has {} for {:g} s",
                           is_silent(*culprit) ? "been silent" : "done no work",
                           seconds_in(is_silent(*culprit) ? limit : idle_limit)),
               "if such pauses are to be expected here, raise recovery.stall_timeout");
}

std::optional<Diagnosis> TrainerWorkers::find_deadlock(Time now, Time timeout) const {
  // Until each rank is past its first collective, only a few bytes have to travel.
  const bool joined =
      std::ranges::all_of(workers_, [](const Worker& w) { return w.heartbeat.collectives > 1; });
  Time limit = all_ready() ? timeout : std::max<Time>(timeout, kLeastTimeToStart);
  if (!joined) limit = std::max<Time>(timeout / 2, kLeastTimeToJoin);
  const auto is_stuck = [&](const Worker& w) {
    return w.pid != 0 && now - w.heard < limit / 2 && now - w.advanced > limit;
  };
  const auto is_going = [&](const Worker& w) { return !w.outcome && !is_stuck(w); };
  if (all_finished() || std::ranges::any_of(workers_, is_going)) return std::nullopt;
  return Diagnosis{
      .fault = Fault::peer_lost,
      .where = "the network",
      .cause = fmt::format("all workers have waited for each other for {:g} s", seconds_in(limit)),
      .remedy = joined ? "if it is merely that slow, raise recovery.stall_timeout" : ""};
}

Diagnosis TrainerWorkers::explain_exit(int rank, const Exited& exited) const {
  return blame(rank, describe_exit(exited), remedy_for(exited));
}

Diagnosis TrainerWorkers::blame(int rank, std::string cause, std::string remedy) const {
  Diagnosis diagnosis{.fault = Fault::peer_lost, .remedy = std::move(remedy)};
  if (rank == kNoRank) {
    diagnosis.where = launcher_;
    diagnosis.cause = std::move(cause) + quote_log(launcher_log_end_, kLogEndLines);
    return diagnosis;
  }
  const Worker& worker = workers_[index_of(rank)];
  diagnosis.where = fmt::format("rank {}", rank);
  diagnosis.cause = fmt::format("the worker {}{}{}",
                                worker.pid != 0 ? fmt::format("with pid {} ", worker.pid) : "",
                                cause, quote_log(worker.log_end, kLogEndLines));
  return diagnosis;
}

}  // namespace gpurun
