#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/spec/data_spec.h"

namespace gpurun {

/// The least `data` section that fits some data.
struct DataGuess {
  DataSpec spec;
  bool target_is_guessed = false;
  bool test_is_guessed = false;
  bool validation_is_guessed = false;
  std::vector<std::string> remarks;  ///< Sentences that tell what was guessed.
  std::filesystem::path unscored;    ///< A test file that could only be predicted.
};

/// Finds the training data at or in `data`, the test and validation data that are named like it,
/// and the target unless `targets` says. What `given` has stays.
[[nodiscard]] DataGuess guess_data(const std::filesystem::path& data,
                                   const std::vector<std::string>& targets, DataSpec given);

/// Looks at the first rows of the training table. It chooses the target if there is none, by its
/// name or else as the last column that could be one.
void guess_columns(DataGuess& guess);

}  // namespace gpurun
