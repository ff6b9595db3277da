#include "common/core/subnet.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <charconv>

namespace gpurun {

std::string Subnet::text() const {
  return fmt::format("{}/{}", format_address(address & mask()), prefix);
}

std::optional<std::uint32_t> parse_address(std::string_view text) {
  in_addr address{};
  if (::inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<std::uint32_t> address = parse_address(text.substr(0, slash));
  if (!address || slash == std::string_view::npos) return std::nullopt;
  int prefix = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + slash + 1, last, prefix);
  if (error != std::errc{} || end != last || prefix < 0 || prefix > 32) return std::nullopt;
  return Subnet{*address, prefix};
}

std::string format_address(std::uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24U, address >> 16U & 255U, address >> 8U & 255U,
                     address & 255U);
}

}  // namespace gpurun
