#pragma once

#include <string>

#include "common/protocol/events.h"

namespace gpurun {

/// Each class's precision and recall, then the confusion matrix or, where that would not fit on a
/// screen, its largest mistakes. Empty for a regression.
[[nodiscard]] std::string describe_classes(const Scores& scores);

}  // namespace gpurun
