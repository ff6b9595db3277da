#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "common/core/shape.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/sources/table/cell_formats.h"

// What the stored forms of the encoders, and a store's description, share. A reader throws a
// `std::exception` for what it cannot use.
namespace gpurun::json_form {

using Strings = std::vector<std::string>;
/// Of an enum's values, in their order.
using EnumNames = std::span<const std::string_view>;
inline constexpr std::string_view kTextUnits[] = {"char", "word"};

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

template <typename Enum>
std::string name_in(EnumNames names, Enum value) {
  return std::string(names[static_cast<std::size_t>(value)]);
}

template <typename Enum>
Enum named(EnumNames names, const Json& name) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  require(found != names.end(), "a name is unknown");
  return static_cast<Enum>(found - names.begin());
}

inline std::int64_t count_in(const Json& json, std::int64_t least, std::int64_t most) {
  require(json.is_number_integer(), "a size is not a whole number");
  const auto count = json.get<std::int64_t>();
  require(count >= least && count <= most, "a size is out of range");
  return count;
}

inline Strings distinct_strings(const Json& json) {
  auto strings = json.get<Strings>();
  require(Dictionary(strings).size() == std::ssize(strings), "a value is listed twice");
  return strings;
}

/// A path in a notice may hold any bytes.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

[[nodiscard]] Json json_of(const Shape& input);
[[nodiscard]] Shape shape_from(const Json& json);
[[nodiscard]] Json json_of(const Dialect& dialect);
[[nodiscard]] Dialect dialect_from(const Json& json);

}  // namespace gpurun::json_form
