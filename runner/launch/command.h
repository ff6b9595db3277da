#pragma once

#include <string>
#include <vector>

#include "common/protocol/frame.h"

namespace gpurun {

struct Variable {
  std::string name;
  std::string value;
  bool yields = false;  ///< To a value that is set already, as the user's own tuning is.
};

/// A program to start. No shell ever reads it.
struct Command {
  std::vector<std::string> words;     ///< The first is the program's path.
  std::vector<Variable> environment;  ///< Laid over the inherited one, in order.
  /// Inherited variables to do without. One that ends in `*` stands for all that start so.
  std::vector<std::string> unset;
  int rank = kNoRank;  ///< The worker that it is; none for a launcher of workers.
};

}  // namespace gpurun
