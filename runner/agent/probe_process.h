#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/agent/loop_clock.h"
#include "runner/devices/library_search.h"
#include "runner/devices/probe_results.h"
#include "runner/launch/child.h"

namespace gpurun {

using Seconds = std::chrono::duration<double>;

/// One `gpurun-probe` at work on one request. Each of its answers must come within `timeout` of
/// the one before. Nothing here waits, so one that is stuck in the kernel holds up nobody.
class ProbeProcess {
 public:
  ProbeProcess(Frame request, const std::vector<EnvVariable>& environment, Seconds timeout);

  void watch(std::vector<pollfd>& watched) const;
  /// The answers that have come since the last call. Call it at least once a heartbeat.
  [[nodiscard]] std::vector<Frame> answers();
  void send(Frame frame);
  /// Ends it, with no failure unless it has had one.
  void stop();
  /// Sets its timeout anew.
  void allow(Seconds timeout) { timeout_ = timeout; }

  /// Why it stopped short of its last answer.
  [[nodiscard]] const std::optional<ProbeFailure>& failure() const { return failure_; }
  /// Whether it is gone and has let go of its GPU, or has been given up for lost.
  [[nodiscard]] bool over() const { return over_; }

 private:
  void fail(ProbeFailure failure);

  Seconds timeout_;
  LoopClock clock_;
  LoopClock::Duration heard_{};
  std::optional<LoopClock::Duration> killed_;
  std::optional<Channel> channel_;
  Descriptor output_;
  std::string output_end_;
  std::unique_ptr<Child> child_;
  std::optional<ProbeFailure> failure_;
  bool over_ = false;
};

/// The probes of one piece of work. None outlives it.
class Probes {
 public:
  /// `environment` is laid over this process's. Throws if its `GPURUN_PROBE_TIMEOUT` is invalid.
  explicit Probes(std::vector<EnvVariable> environment);

  /// `more` is laid over the environment.
  ProbeProcess& start(Frame request, const std::vector<EnvVariable>& more = {});
  void watch(std::vector<pollfd>& watched) const;
  void stop();

  [[nodiscard]] Environment environment() const;

 private:
  std::vector<EnvVariable> variables_;
  Seconds timeout_;
  std::list<ProbeProcess> processes_;
};

}  // namespace gpurun
