#pragma once

#include <map>
#include <string>

namespace gpurun {

/// For each operation on a kind of GPU, the name of the library's algorithm that does it. Timing
/// picks these and they decide the rounding, so they are part of a run's plan.
using AlgorithmChoices = std::map<std::string, std::string>;

}  // namespace gpurun
