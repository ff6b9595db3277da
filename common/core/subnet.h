#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpurun {

/// A range of IPv4 addresses. Addresses are in the host's byte order.
struct Subnet {
  std::uint32_t address = 0;  ///< Any that it holds.
  int prefix = 32;

  [[nodiscard]] std::uint32_t mask() const { return prefix == 0 ? 0 : ~0U << (32 - prefix); }
  [[nodiscard]] bool holds(std::uint32_t other) const { return ((address ^ other) & mask()) == 0; }
  /// "10.0.0.0/24"
  [[nodiscard]] std::string text() const;
};

[[nodiscard]] std::optional<std::uint32_t> parse_address(std::string_view text);
[[nodiscard]] std::optional<Subnet> parse_subnet(std::string_view text);
[[nodiscard]] std::string format_address(std::uint32_t address);

}  // namespace gpurun
