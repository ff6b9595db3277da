#include "runner/sweep/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <map>
#include <memory>
#include <optional>

#include "common/protocol/channel.h"
#include "common/protocol/messages.h"
#include "common/text/error_text.h"
#include "runner/launch/slurm.h"
#include "runner/runs/stop_request.h"
#include "runner/supervise/stop_signals.h"
#include "runner/sweep/trial_process.h"
#include "runner/sweep/trial_queue.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = 250ms;
/// A trial's own gpurun ends its workers after the grace, and may then wait for a slow disk.
constexpr auto kTimeoutAfterGrace = 6min;

class Dispatcher {
 public:
  explicit Dispatcher(const SweepContext& sweep)
      : sweep_(sweep),
        queue_(
            sweep.plan.slots.size(),
            sweep.plan.reason.empty() && sweep.job.resources.device != ResourcesSpec::Device::gpu),
        running_(sweep.plan.slots.size()) {
    const std::vector<TrialRecord>& trials = sweep.place.record.trials;
    for (std::size_t trial = 0; trial < trials.size(); ++trial) {
      if (trials[trial].status == "waiting") queue_.add(trial);
    }
  }

  int run() {
    while (true) {
      for (const int signal : sweep_.signals.take()) on_signal(signal);
      if (take_stop_request(sweep_.place.folder.path())) on_signal(SIGTERM);
      for (std::size_t slot = 0; slot < running_.size(); ++slot) collect(slot);
      for (std::size_t slot = 0; slot < running_.size() && signal_ == 0; ++slot) fill(slot);
      for (RunningTrial& running : running_) follow(running);
      if (signal_ == 0) recall_a_waiting_trial();
      if (std::ranges::none_of(
              running_, [](const RunningTrial& running) { return running.process != nullptr; })) {
        return signal_;
      }
      if (signal_ != 0 && Clock::now() > kill_at_) signal_all(SIGKILL);
      sweep_.reporter.tick();
      std::vector<pollfd> watched;
      sweep_.signals.watch(watched);
      wait_for(watched, kPollInterval);
    }
  }

 private:
  struct RunningTrial {
    TrialQueue::Turn turn;
    std::unique_ptr<TrialProcess> process;
    Slot slot;
    enum class State { starting, waiting, recalled, has_devices } state = State::starting;
  };

  /// A trial may wait for its GPUs, which need not be its slot's.
  void follow(RunningTrial& running) const {
    using State = RunningTrial::State;
    if (!running.process || running.state == State::recalled) return;
    const TrialResult now = running.process->news().value_or(TrialResult{});
    if (now.status == "waiting") {
      running.state = State::waiting;
      sweep_.reporter.waits(running.turn.trial, now.waiting_for);
    } else if (!now.gpus.empty()) {
      running.state = State::has_devices;
      sweep_.reporter.runs_on(running.turn.trial, label_with(running.slot, now.gpus));
    }
  }

  /// A trial waits only for the GPUs of its own host, while another host may have run out of work.
  void recall_a_waiting_trial() {
    using State = RunningTrial::State;
    const auto is_leaving = [](const RunningTrial& one) {
      return one.process && one.state == State::recalled;
    };
    if (std::ranges::any_of(running_, is_leaving)) return;
    for (std::size_t idle = 0; idle < running_.size(); ++idle) {
      if (running_[idle].process || running_[idle].state != State::has_devices) continue;
      for (RunningTrial& one : running_) {
        if (!one.process || one.state != State::waiting ||
            one.slot.host == running_[idle].slot.host || queue_.has_refused(idle, one.turn.trial)) {
          continue;
        }
        one.state = State::recalled;
        one.process->signal(SIGTERM);
        return;
      }
    }
  }

  void signal_all(int signal) const {
    for (const RunningTrial& running : running_) {
      if (running.process) running.process->signal(signal);
    }
  }

  /// The trials are out of the terminal's reach, and each knows what a second Ctrl-C means.
  void on_signal(int signal) {
    if (signal == SIGCHLD) return;
    signal_all(signal);
    const bool is_time_limit = allocation_ && signal == SIGUSR1;
    if (sweep_.job.is_command() && is_passed_on(signal, {}) && !is_time_limit) return;
    if (signal == SIGTSTP) {
      SignalQueue::raise_with_default_action(SIGTSTP);
      signal_all(SIGCONT);
    } else if (signal_ == 0) {
      signal_ = signal;
      kill_at_ = Clock::now() + sweep_.job.recovery.grace + kTimeoutAfterGrace;
      sweep_.reporter.stopping(signal);
    }
  }

  void collect(std::size_t slot) {
    RunningTrial& running = running_[slot];
    const std::optional<TrialProcess::End> end =
        running.process ? running.process->end() : std::nullopt;
    if (!end) return;
    if (!end->result.gpus.empty()) {
      sweep_.reporter.runs_on(running.turn.trial, label_with(running.slot, end->result.gpus));
    }
    if (end->result.status == "finished") running.state = RunningTrial::State::has_devices;
    const double seconds = running.process->seconds();
    running.process.reset();
    waited_[running.turn.trial] +=
        std::chrono::milliseconds(std::llround(end->result.waited * 1000));
    const bool is_recalled = running.state == RunningTrial::State::recalled && signal_ == 0 &&
                             end->result.status == "stopped";
    if ((end->blames_slot || is_recalled) && queue_.put_back(running.turn, slot)) {
      const Notice others_are_free{
          .message = "other runs hold the GPUs there, and another host is free",
          .remedy = "`gpurun status --gpus` there shows who has them"};
      sweep_.reporter.put_back(running.turn.trial, end->result.error.value_or(others_are_free),
                               seconds);
    } else {
      sweep_.reporter.ended(running.turn.trial, unless_changed(running.turn.trial, end->result),
                            seconds);
    }
  }

  /// A trial that has run other code or data than the rest must not be ranked with them.
  [[nodiscard]] TrialResult unless_changed(std::size_t trial, const TrialResult& result) const {
    if (result.status != "finished") return result;
    const TrialFiles files(sweep_.place.folder.path(), sweep_.place.record.trials[trial]);
    const std::string change = change_since_check(sweep_.checked.trials[trial], files.run);
    if (change.empty()) return result;
    if (sweep_.checked.of_folds) {
      return {
          .status = "failed",
          .steps = result.steps,
          .error = Notice{.cause = "sweep_changed",
                          .message = "it is not the experiment that the job began with: " + change,
                          .remedy = "run the job again, which starts all folds anew"}};
    }
    return {.status = "failed",
            .steps = result.steps,
            .error = Notice{
                .cause = "sweep_changed",
                .message = "it is not the experiment that the sweep began with: " + change,
                .remedy = "run the sweep again, which repeats the trials from before the change"}};
  }

  void fill(std::size_t position) {
    RunningTrial& running = running_[position];
    while (!running.process) {
      const std::optional<TrialQueue::Turn> turn = queue_.take(position);
      if (!turn) return;
      const Slot& planned = sweep_.plan.slots[position];
      running = {.turn = *turn, .slot = turn->on_cpu ? without_gpus(planned) : planned};
      const Slot& slot = running.slot;
      std::vector<std::string> options = sweep_.options;
      for (const std::string& setting : settings_for(sweep_.job, slot)) {
        options.insert(options.end(), {"--set", setting});
      }
      for (const Gpu& gpu : slot.other_gpus)
        options.insert(options.end(), {"--or-gpu", entry_for(gpu)});
      if (const auto wait = sweep_.job.resources.wait) {
        const auto left = std::max(*wait - waited_[turn->trial], 0ms);
        options.insert(options.end(), {"--set", fmt::format("resources.wait={}ms", left.count())});
      }
      sweep_.reporter.started(turn->trial, slot);
      try {
        running.process = std::make_unique<TrialProcess>(
            TrialFiles(sweep_.place.folder.path(), sweep_.place.record.trials[turn->trial]),
            options, allocation_for(slot));
      } catch (const Error& error) {
        const Notice reason = notice_of(error.diagnoses().front());
        sweep_.reporter.ended(turn->trial, {.status = "failed", .error = reason}, 0);
      }
    }
  }

  /// A run takes all the nodes of a Slurm job, so a trial is told of only its own.
  [[nodiscard]] std::vector<EnvVariable> allocation_for(const Slot& slot) const {
    if (!allocation_) return {};
    const auto node =
        std::ranges::find(allocation_->nodes, slot.host, &SlurmAllocation::Node::name);
    if (node == allocation_->nodes.end()) return {};
    return {{"SLURM_JOB_NODELIST", node->name},
            {"SLURM_JOB_CPUS_PER_NODE", node->cpus ? std::to_string(*node->cpus) : ""}};
  }

  const SweepContext& sweep_;
  const std::optional<SlurmAllocation> allocation_ = current_allocation();
  TrialQueue queue_;
  std::vector<RunningTrial> running_;                        ///< By slot.
  std::map<std::size_t, std::chrono::milliseconds> waited_;  ///< For GPUs, by trial.
  int signal_ = 0;
  Clock::time_point kill_at_;
};

}  // namespace

std::vector<int> dispatched_signals(const Job& job) {
  std::vector<int> signals = job.is_command() ? command_signals({}) : trainer_signals();
  signals.push_back(SIGCHLD);
  return signals;
}

int dispatch_trials(const SweepContext& sweep) { return Dispatcher(sweep).run(); }

}  // namespace gpurun
