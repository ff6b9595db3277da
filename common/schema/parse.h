#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/schema/node.h"

namespace gpurun::schema {

constexpr std::size_t kMostLevels = 64;
/// These two hold with every alias expanded, so that a small file cannot fill the memory.
constexpr std::size_t kMostValues = 250'000;
constexpr std::size_t kMostTextBytes = std::size_t{16} << 20U;

/// What a text is, which decides how its values are placed in errors.
struct Origin {
  std::string name;
  bool numbered = true;  ///< Whether `:line:column` follows the name.
  bool from_set = false;
};

/// Parses one YAML or JSON document in UTF-8, and resolves its aliases and merge keys.
[[nodiscard]] Node parse(std::string_view text, const Origin& origin);

}  // namespace gpurun::schema
