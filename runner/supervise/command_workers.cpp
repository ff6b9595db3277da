#include "runner/supervise/command_workers.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <tuple>
#include <utility>
#include <vector>

#include "runner/devices/system_file.h"
#include "runner/launch/pipe.h"
#include "runner/supervise/exit_text.h"
#include "runner/supervise/framework_errors.h"

namespace gpurun {
namespace {

constexpr std::size_t kOutputEndBytes = std::size_t{16} * 1024;
constexpr std::size_t kOutputEndLines = 15;

/// Frameworks warn of much at their start that is not why they fail later.
std::string_view last_error(std::string_view log) {
  const std::size_t traceback = log.rfind("Traceback (most recent call last)");
  if (traceback != std::string_view::npos) return log.substr(traceback);
  constexpr std::size_t kLines = 40;  // C++ puts its stack after the message.
  const std::vector<std::string_view> lines = split(log, '\n');
  if (lines.size() <= kLines) return log;
  return log.substr(static_cast<std::size_t>(lines[lines.size() - kLines].data() - log.data()));
}

}  // namespace

void CommandWorkers::expect(int rank, std::string place) {
  workers_[rank].place = std::move(place);
}

void CommandWorkers::wrote(int rank, std::string_view text, Time now) {
  Worker& worker = workers_.at(rank);
  worker.heard = now;
  keep_tail(worker.log_end, text, kOutputEndBytes);
}

void CommandWorkers::sampled(int rank, const WorkerActivity& activity, Time now) {
  Worker& worker = workers_.at(rank);
  worker.stopped = activity.stopped;
  if (activity.busy) worker.worked = now;
}

bool CommandWorkers::all_ended() const {
  return std::ranges::all_of(workers_, [](const auto& entry) { return entry.second.ended; });
}

std::optional<CommandFailure> CommandWorkers::find_stall(Time now, Time timeout) const {
  if (now - silence_reset_ <= timeout || all_ended()) return std::nullopt;
  const auto is_silent = [&](const auto& entry) { return now - entry.second.heard > timeout; };
  const auto is_frozen = [&](const auto& entry) {
    const Worker& w = entry.second;
    return !w.ended && is_silent(entry) && now - w.worked > timeout &&
           (w.stopped || !w.log_end.empty());
  };
  const bool all = std::ranges::all_of(workers_, is_silent);
  if (!all && std::ranges::none_of(workers_, is_frozen)) return std::nullopt;

  // The others may only be waiting for it.
  const auto& [rank, worker] = *std::ranges::min_element(workers_, {}, [&](const auto& entry) {
    const Worker& w = entry.second;
    return std::tuple(w.ended, !w.stopped, !is_frozen(entry), w.log_end.empty(), w.heard);
  });
  CommandFailure failure =
      blame(rank, fmt::format("has stalled: {}it has been silent for {:g} s{}",
                              worker.stopped ? "it is stopped, as by SIGSTOP, and " : "",
                              std::chrono::duration<double>(timeout).count(),
                              all && workers_.size() > 1 ? ", as have all workers" : ""));
  failure.kind = "stalled";
  failure.diagnosis.remedy = "if such pauses are to be expected, raise recovery.stall_timeout";
  return failure;
}

CommandFailure CommandWorkers::explain_exit(int rank, const Exited& exited) const {
  CommandFailure failure = blame(rank, describe_exit(exited));
  failure.code = exited.status.shell_code();
  Diagnosis& diagnosis = failure.diagnosis;
  if (exited.out_of_memory) {
    failure.kind = "host_out_of_memory";
    diagnosis.remedy = "give the job more memory, or use fewer workers or loader processes";
  } else if (exited.status.signal == SIGKILL) {
    diagnosis.remedy = "unless someone killed it, the host's memory ran out; dmesg would say so";
  } else if (const FrameworkError* known =
                 find_framework_error(last_error(workers_.at(rank).log_end))) {
    failure.kind = known->kind;
    diagnosis.cause += fmt::format("\n  likely cause: {}", known->cause);
    diagnosis.remedy = known->remedy;
  } else if (exited.status.signal == SIGBUS) {
    diagnosis.remedy = "check for a full /dev/shm; give a container --shm-size=8g";
  }
  return failure;
}

CommandFailure CommandWorkers::blame(int rank, const std::string& what) const {
  const Worker& worker = workers_.at(rank);
  return {.diagnosis = {.fault = Fault::peer_lost,
                        .where = worker.place,
                        .cause = fmt::format("the program with pid {} {}{}", worker.pid, what,
                                             quote_log(worker.log_end, kOutputEndLines))},
          .rank = rank};
}

}  // namespace gpurun
