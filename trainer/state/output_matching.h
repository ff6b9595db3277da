#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/layers/network.h"
#include "trainer/state/slices.h"

namespace gpurun {

[[nodiscard]] OutputSpec output_spec_of(const TargetInfo& target, std::int64_t training_rows = 1);

// An earlier model's last layer carries over to new data output by output, as their names match.

[[nodiscard]] std::vector<std::string> output_names(const TargetInfo& target);

/// For each output, the earlier model's output of the same name, if it had one. Names are matched
/// as test labels are, but each earlier output goes to one new one, and first to its exact name.
[[nodiscard]] std::vector<std::optional<std::size_t>> match_outputs(const TargetInfo& earlier,
                                                                    const TargetInfo& now);

/// Fills the values from a stored tensor, beginning with its `first`.
using ReadTensor = std::function<void(std::int64_t first, std::span<float> values)>;
/// Overwrites the matched outputs in a slice of a parameter that is `per_output`. With `log_link`,
/// a regression's output is the logarithm of the target over its mean.
void read_outputs(const ReadTensor& read, const Slice& slice, const TargetInfo& earlier,
                  const TargetInfo& now, bool log_link, std::span<float> values);

}  // namespace gpurun
