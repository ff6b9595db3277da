#pragma once

#include <string>

namespace gpurun {

/// Something the user should know that does not stop the run: a decision, warning or fallback.
struct Notice {
  std::string cause;    ///< A stable snake_case word for scripts, such as "labels_matched".
  std::string message;  ///< What happened, with its figures.
  std::string remedy;   ///< How to get another outcome; may be empty.

  bool operator==(const Notice&) const = default;
};

}  // namespace gpurun
