#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/core/clocks.h"
#include "runner/plan/plan.h"
#include "runner/supervise/cluster.h"

namespace gpurun {

/// Gets a run its GPUs on all hosts of a cluster: on all at once or on none, in its turn, and
/// tested. Afterwards the hardware offers a plan just those, and says why it lacks the others.
class GpuReservation {
 public:
  struct Hooks {
    /// Has the cluster request a survey.
    std::function<void()> survey;
    /// Gives an obstacle to each GPU that the job cannot use, though it has passed its test.
    std::function<void(Hardware&)> judge;
  };

  /// The arguments must outlive it.
  GpuReservation(const Job& job, Cluster& cluster, Hardware& hardware, Hooks hooks);

  /// For hardware that has been surveyed, and before each later attempt. If it returns false, the
  /// run is in the queue. Only the first call may take some seconds, if others are testing the
  /// GPUs. `optional_hosts` give what is free there, which may be nothing.
  [[nodiscard]] bool try_to_take(std::set<std::string> optional_hosts = {});
  /// After that: waits until it has them, or `resources.wait` is over and it has what is free.
  /// `on_poll` is called ten times a second, and may throw.
  void wait(const std::function<void()>& on_poll);
  /// "2 GPUs: GPU 0 is held by ada (process 4242); ..."
  [[nodiscard]] const std::string& waiting_for() const { return waiting_for_; }
  /// Gives back all GPUs but those that the plan has. Later attempts get no more than so many.
  void keep(const GpusOnHosts& planned);

 private:
  using GpuOnHost = std::pair<std::string, std::string>;  ///< The host's name, and the UUID.
  /// What a test has shown of a GPU, which a later survey leaves alone.
  struct Finding {
    Gpu gpu;
    bool is_usable_if_need_be = false;  ///< It is only the judge who has called it busy.
    Stopwatch age;
  };

  /// `sleeps` says whether it waits out a test of the GPUs by itself.
  [[nodiscard]] bool advance(bool sleeps);
  void judge();
  [[nodiscard]] AskForTurn question_for(const HostHardware& host) const;
  /// The least that any host has said.
  enum class Answer { wait, soon, yes };
  [[nodiscard]] Answer take_everywhere();
  Answer ask_hosts(bool takes);
  void watch_filled_gpus();
  void give_up();
  void confine();
  [[nodiscard]] bool waits_for_programs() const;

  const Job& job_;
  Cluster& cluster_;
  Hardware& hardware_;
  Hooks hooks_;
  std::map<std::string, std::int64_t> most_;  ///< By host, once there has been a plan.

  // Of the present try.
  Stopwatch began_;
  std::map<GpuOnHost, Finding> findings_;
  std::optional<Hardware> judged_;
  std::map<std::string, std::vector<std::string>> watched_;  ///< By host.
  std::set<std::string> optional_hosts_;
  bool has_untested_ = false;  ///< It holds a GPU that the last survey has not tested.
  bool has_given_up_ = false;
  std::string waiting_for_;
};

}  // namespace gpurun
