#pragma once

#include <optional>

#include "runner/lease/socket_name.h"

namespace gpurun {

/// A free TCP port for a worker to listen on. The port itself stays unbound, or the worker could
/// not take it. Others are kept off it in two ways: it lies outside the range from which the kernel
/// hands out ports, and every gpurun on the host respects this reservation for as long as it lives.
class PortReservation {
 public:
  /// Takes `wish` if that is not 0 and is free.
  explicit PortReservation(int wish);

  /// This port, free or not; none if another gpurun has reserved it.
  [[nodiscard]] static std::optional<PortReservation> exactly(int port);

  [[nodiscard]] int port() const { return port_; }

 private:
  PortReservation() = default;
  [[nodiscard]] bool take(int port);

  int port_ = 0;
  std::optional<SocketName> token_;
};

}  // namespace gpurun
