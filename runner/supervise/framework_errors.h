#pragma once

#include <string_view>

namespace gpurun {

/// An error text of PyTorch, TensorFlow, JAX, R or NVIDIA's libraries that many users meet.
struct FrameworkError {
  std::string_view kind;   ///< A stable word for scripts.
  std::string_view signs;  ///< A line has one of these texts, which `|` separates,
  std::string_view also;   ///< and one of these, if there are any.
  std::string_view cause;
  std::string_view remedy;
};

/// A worker that fails like this has only missed another, whose own end tells more.
inline constexpr std::string_view kPeerLost = "peer_lost";
inline constexpr std::string_view kPortTaken = "port_taken";

/// What the end of a program's output shows; null if nothing that is known.
[[nodiscard]] const FrameworkError* find_framework_error(std::string_view log);

}  // namespace gpurun
