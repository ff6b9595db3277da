#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/schema/type.h"

namespace gpurun::schema {

/// The numbers from `least` to `most`; either end may be left out. `most` is whole.
struct Range {
  double least = 0;
  double most = 0;
  bool without_least = false;
  bool without_most = false;
};

constexpr Range kBelowOne{.least = 0, .most = 1, .without_most = true};

/// A finite decimal number, such as "0.5", "1e-3" or "10_000".
[[nodiscard]] std::optional<double> parse_number(std::string_view text);

[[nodiscard]] Type<bool> boolean();
[[nodiscard]] Type<double> number(Range range);
/// The bounds must be below 2^53.
[[nodiscard]] Type<std::int64_t> whole(std::int64_t least, std::int64_t most);
[[nodiscard]] Type<std::uint64_t> any_unsigned();
/// Any scalar, as it was spelled. `expects` describes it, as in "a column".
[[nodiscard]] Type<std::string> label(const std::string& expects);
/// Likewise, but only one that is `valid`. Without a `remedy`, it has that of any label.
[[nodiscard]] Type<std::string> label(const std::string& expects, bool (*valid)(const Node&),
                                      const std::string& remedy = "");
[[nodiscard]] Type<std::chrono::milliseconds> duration(std::chrono::milliseconds least,
                                                       std::chrono::milliseconds most);
/// In bytes.
[[nodiscard]] Type<std::int64_t> size();

}  // namespace gpurun::schema
