#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/schema/type.h"

namespace gpurun::schema {

/// Letters, digits and `_`, with no digit first.
[[nodiscard]] bool is_variable_name(std::string_view name);

/// The node's text with a leading `~`, `$NAME` and `${NAME}` expanded; `$$` is a dollar sign.
/// Empty after a problem, which is reported.
[[nodiscard]] std::optional<std::string> expand(const Node& node, Reader& reader);

/// A path, which is expanded and made absolute. It need not exist.
[[nodiscard]] Type<std::filesystem::path> path();
/// A path, or `word` for the empty one.
[[nodiscard]] Type<std::filesystem::path> word_or_path(const std::string& word);

}  // namespace gpurun::schema
