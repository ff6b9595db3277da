#include "runner/agent/port_reservation.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <random>
#include <string>
#include <utility>

#include "common/core/error.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

// Below the defaults of torchrun, 29400 and 29500, and of the kernel's own range.
constexpr int kLeastPort = 20000;
constexpr int kMostPort = 29000;
constexpr int kLastPort = 65535;
constexpr int kTries = 200;

template <typename Address>
bool binds(const Descriptor& socket, const Address& address) {
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

/// A port that the user has named may still have the last job's closed connections on it, which a
/// server does not mind.
bool is_free(int port, bool named) {
  const auto open = [named](int family) {
    Descriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int reuse = named ? 1 : 0;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    return socket;
  };
  const in_port_t number = htons(static_cast<in_port_t>(port));
  if (!binds(open(AF_INET), sockaddr_in{.sin_family = AF_INET, .sin_port = number})) return false;
  // Any other failure means a host without IPv6.
  return binds(open(AF_INET6), sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = number}) ||
         errno != EADDRINUSE;
}

/// Some sites widen the kernel's range. If it leaves no room, its ports have to do.
std::pair<int, int> range_to_use() {
  constexpr int kLeastRoom = 500;
  const std::string text = read_file_or_empty("/proc/sys/net/ipv4/ip_local_port_range");
  const auto ends = split(text, '\t');
  const auto low = static_cast<int>(ends.size() == 2 ? leading_number(ends[0]).value_or(0) : 0);
  const auto high = static_cast<int>(ends.size() == 2 ? leading_number(ends[1]).value_or(0) : 0);
  if (low > kMostPort || high < kLeastPort) return {kLeastPort, kMostPort};
  if (kLastPort - high > kLeastRoom) return {high + 1, kLastPort};
  if (low > 1024 + kLeastRoom) return {std::max(1024, low - 5000), low - 1};
  return {kLeastPort, kMostPort};
}

}  // namespace

PortReservation::PortReservation(int wish) {
  if (wish != 0 && take(wish) && is_free(wish, true)) return;
  const auto [least, most] = range_to_use();
  std::random_device source;
  for (int tries = 0; tries < kTries; ++tries) {
    const int port = std::uniform_int_distribution(least, most)(source);
    if (take(port) && is_free(port, false)) return;
  }
  throw Error({.fault = Fault::missing_resource,
               .cause = "no TCP port from " + std::to_string(least) + " to " +
                        std::to_string(most) + " is free for MASTER_PORT",
               .remedy = "`ss -tanp` lists what uses them"});
}

std::optional<PortReservation> PortReservation::exactly(int port) {
  PortReservation reservation;
  if (!reservation.take(port)) return std::nullopt;
  return reservation;
}

// An abstract socket's name has the scope that a port has, and goes with its process.
bool PortReservation::take(int port) {
  port_ = port;
  token_ = SocketName::take("gpurun-port-" + std::to_string(port));
  return token_.has_value();
}

}  // namespace gpurun
