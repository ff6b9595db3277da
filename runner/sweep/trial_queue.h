#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

namespace gpurun {

/// Which trial a free slot gets. Trials and slots are known by their positions. A slot that could
/// not run a trial never gets that one again, so a broken GPU costs a moment for each trial, and
/// fails none.
class TrialQueue {
 public:
  struct Turn {
    std::size_t trial = 0;
    bool on_cpu = false;  ///< Every slot's GPUs have refused it.

    bool operator==(const Turn&) const = default;
  };

  /// With `cpu_last`, a trial that all slots have refused gets one more turn.
  TrialQueue(std::size_t slots, bool cpu_last) : slots_(slots), cpu_last_(cpu_last) {}

  void add(std::size_t trial) { waiting_.insert(trial); }

  /// The first waiting trial that the slot may try.
  [[nodiscard]] std::optional<Turn> take(std::size_t slot) {
    for (const std::size_t trial : waiting_) {
      const std::set<std::size_t>& refusers = refusers_[trial];
      const Turn turn{trial, refusers.size() == slots_};
      if (!turn.on_cpu && refusers.contains(slot)) continue;
      waiting_.erase(turn.trial);
      return turn;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has_refused(std::size_t slot, std::size_t trial) {
    return refusers_[trial].contains(slot);
  }

  /// The slot could not run the trial. False if no turn is left for it.
  [[nodiscard]] bool put_back(const Turn& turn, std::size_t slot) {
    refusers_[turn.trial].insert(slot);
    if (turn.on_cpu || (refusers_[turn.trial].size() == slots_ && !cpu_last_)) return false;
    waiting_.insert(turn.trial);
    return true;
  }

 private:
  std::size_t slots_;
  bool cpu_last_;
  std::set<std::size_t> waiting_;
  std::map<std::size_t, std::set<std::size_t>> refusers_;  ///< By trial.
};

}  // namespace gpurun
