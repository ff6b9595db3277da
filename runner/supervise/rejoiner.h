#pragma once

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/core/clocks.h"
#include "runner/plan/plan.h"
#include "runner/supervise/cluster.h"

namespace gpurun {

/// Finds out, while the workers run, which of the hosts and GPUs that the run has lost are sound
/// again. Each is tried by an agent of its own, less often the longer it has failed. One that has
/// been lost three times stays out.
class Rejoiner {
 public:
  /// The arguments must outlive it.
  Rejoiner(const Job& job, Cluster& cluster, Hardware& hardware)
      : job_(job), cluster_(cluster), hardware_(hardware) {}

  /// An attempt begins with these GPUs, which have passed `test`.
  void begin_attempt(const GpusOnHosts& gpus, SurveyRequest test);
  /// On each turn of the event loop. It waits for no answer.
  void tick();
  /// "n3 answers again"; empty while nothing has come back.
  [[nodiscard]] std::string news() const;
  /// Between two attempts: gives cluster and hardware what has come back. Returns their hosts.
  [[nodiscard]] std::set<std::string> readmit();
  /// After the run has taken its GPUs. What it has not got after all counts as lost once more.
  /// Returns the `news` of the rest.
  [[nodiscard]] std::string confirm();

 private:
  struct Absentee {
    HostAddress host;
    std::string uuid;  ///< Empty for the whole host.
    std::string label;
    enum class State { in, out, back } state = State::in;
    std::optional<Notice> obstacle;  ///< A GPU's, while it is readmitted.
    int losses = 0;
    int failed_tries = 0;
    Stopwatch since;  ///< The last change of state, or the start or end of the last try.
    std::unique_ptr<AgentLink> scout;
  };

  void note_loss(const HostAddress& host, const std::string& uuid, const std::string& label);
  void note_lost_gpus(const GpusOnHosts& gpus);
  [[nodiscard]] Gpu* gpu_of(const Absentee& absentee) const;
  [[nodiscard]] bool is_worth_rejoining(const GpuSurvey& host) const;
  [[nodiscard]] bool has_its_gpus(const Absentee& absentee) const;
  void start_scout(Absentee& absentee);
  /// Nothing while the scout is at work.
  [[nodiscard]] std::optional<bool> is_sound(Absentee& absentee) const;

  const Job& job_;
  Cluster& cluster_;
  Hardware& hardware_;
  std::list<Absentee> absentees_;
  GpusOnHosts gpus_;
  SurveyRequest test_;
};

}  // namespace gpurun
