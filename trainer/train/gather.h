#pragma once

#include <string>
#include "trainer/comm/communicator.h"

namespace gpurun {

/// All ranks' texts, one after another. All ranks must call it.
[[nodiscard]] std::string gather_texts(const std::string& own, Communicator& communicator);

}  // namespace gpurun
