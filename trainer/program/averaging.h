#pragma once

namespace gpurun {

/// What the outputs of an ensemble's members stand for, and so how they are averaged.
enum class Averaging : int {
  plain,
  probabilities,  ///< Logits of classes. The result is the logarithm of the mean probability.
  logarithms,     ///< Of an amount over its mean. The result is the amount.
};

}  // namespace gpurun
