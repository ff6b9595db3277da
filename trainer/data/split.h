#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

/// The parts of a data set, in the order in which a store holds them.
enum class Split { train, validation, test };
inline constexpr std::array kSplits = {Split::train, Split::validation, Split::test};
/// As in the job file.
[[nodiscard]] std::string_view name_of(Split split);

/// A row's position must fit the 32 bits of a shuffle.
inline constexpr std::int64_t kMostRows = INT32_MAX;

/// What the choice of validation rows depends on.
struct SplitKeys {
  std::int64_t rows = 0;
  std::span<const std::int32_t> classes;  ///< Per row, or its stratum; may be empty.
  /// Per row, from `validation.column`: its group, or its place in time. May be empty for `last`.
  std::span<const double> keys;
  /// Gives a hash of each row's input, by which its copies stay on one side; or none where rows are
  /// alike by chance. It is called only for a random choice, and may be empty.
  std::function<std::vector<std::uint64_t>()> hash_inputs;
};

/// Which rows of the training files are held out for validation.
struct Holdout {
  std::vector<bool> held;
  std::int64_t count = 0;

  [[nodiscard]] Split split_of(std::int64_t row) const {
    return held[row] ? Split::validation : Split::train;
  }
};

/// At least one row is left to train on, and a random fraction leaves one of every class. Adds
/// notices to `dataset`, and sets its `row_folds`.
[[nodiscard]] Holdout choose_holdout(const DataRequest& request, const SplitKeys& keys,
                                     Dataset& dataset);

/// The fold of each row, from 1. No fold is empty, and each has about its share of every class. A
/// group is in one fold, and so are the copies of a row.
[[nodiscard]] std::string assign_folds(const DataRequest& request, const SplitKeys& keys);

}  // namespace gpurun
