#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "common/protocol/events.h"

namespace gpurun {

/// The workers that have each scored some of the rows. By default there is one.
struct Peers {
  int rank = 0;
  int size = 1;
  /// Replaces the values by their sums over all workers.
  std::function<void(std::span<double>)> sum = [](std::span<double> /*values*/) {};
};

/// How well a class's probability puts its own rows before the others.
struct ClassRanking {
  std::int64_t positives = 0;
  double auc = 0;
  double average_precision = 0;
  RocCurve curve;  ///< Without its name.
};

/// Works out AUC and average precision exactly, with ties as scikit-learn treats them. Only the
/// positive rows travel and are sorted; each worker then counts its own negative ones between them.
class Ranking {
 public:
  explicit Ranking(std::size_t classes) : positives_(classes), negatives_(classes) {}

  void add(std::size_t c, float probability, bool positive) {
    (positive ? positives_ : negatives_)[c].push_back(probability);
  }

  /// By class; nothing for one that lacks either kind of row. All `peers` must call it, and none
  /// may have added a NaN.
  [[nodiscard]] std::vector<std::optional<ClassRanking>> merge(const Peers& peers) const;

 private:
  /// Those of all workers, class after class. `starts` gets where each class begins, and the end.
  [[nodiscard]] std::vector<double> all_positives(const Peers& peers,
                                                  std::vector<std::size_t>& starts) const;

  // Unlike a vector, a deque never holds its values twice as it grows.
  std::vector<std::deque<float>> positives_;
  std::vector<std::deque<float>> negatives_;
};

}  // namespace gpurun
