#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "common/core/descriptor.h"

// The few calls that a `Rendezvous` needs. Addresses are IPv4, in the host's byte order.
namespace gpurun::tcp {

[[nodiscard]] std::optional<std::uint32_t> resolve(const std::string& host);
/// Whether this host has the address.
[[nodiscard]] bool is_own(std::uint32_t address);
[[nodiscard]] bool is_loopback(std::uint32_t address);

/// These return none on a failure, with errno set. An address of 0 is all of this host's.
[[nodiscard]] Descriptor listen_on(std::uint32_t address, int port);
/// It never waits.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
/// It waits a second at most.
[[nodiscard]] Descriptor connect_to(std::uint32_t address, int port);

/// A peer that is cut off counts as gone after about this long.
void allow_silence(const Descriptor& connection, std::chrono::seconds silence);

/// The address of a connection's end on this host.
[[nodiscard]] std::uint32_t own_end(const Descriptor& connection);

}  // namespace gpurun::tcp
