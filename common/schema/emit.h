#pragma once

#include <string>
#include <string_view>

#include "common/schema/node.h"

namespace gpurun::schema {

/// `text` as a JSON string, which is a YAML string too.
[[nodiscard]] std::string quote(std::string_view text);

/// JSON on one line.
[[nodiscard]] std::string to_json(const Node& node);
/// JSON in which a list or map that is too long for one line has a line for each item.
[[nodiscard]] std::string to_indented_json(const Node& node);

/// YAML on one line. A string is quoted wherever a reader of YAML 1.1 or 1.2 could mistake it.
[[nodiscard]] std::string to_flow_yaml(const Node& node);
/// A map as a YAML document, with a line for each key of a section.
[[nodiscard]] std::string to_yaml(const Node& map);

}  // namespace gpurun::schema
