#pragma once

#include <string>

namespace gpurun::hub {

/// A decision about the cache that the user should hear of. A command shows it as a `Notice`, under
/// a cause of its own.
struct Remark {
  std::string message;
  std::string remedy;
};

}  // namespace gpurun::hub
