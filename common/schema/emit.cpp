#include "common/schema/emit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "common/text/formatting.h"

namespace gpurun::schema {
namespace {

constexpr std::size_t kLineWidth = 100;

std::string yaml_string(std::string_view text) {
  constexpr std::array<std::string_view, 9> kNotStrings = {"null", "true", "false", "yes", "no",
                                                           "on",   "off",  "y",     "n"};
  const auto starts = [](unsigned char c) { return std::isalpha(c) != 0 || c == '_' || c == '/'; };
  const auto continues = [&](unsigned char c) {
    return starts(c) || std::isdigit(c) != 0 || c == '.' || c == '-';
  };
  const bool plain = !text.empty() && starts(text.front()) &&
                     std::ranges::all_of(text, continues) &&
                     std::ranges::count(kNotStrings, lowercase(text)) == 0;
  return plain ? std::string(text) : quote(text);
}

std::string one_line(const Node& node, std::string (*spell)(std::string_view)) {
  if (node.is_null()) return "null";
  if (node.is_text()) return node.quoted ? spell(node.text) : node.text;
  const std::string text = joined(node.items, ", ", [&](const Node& item) {
    return (node.is_map() ? spell(item.key) + ": " : "") + one_line(item, spell);
  });
  return node.is_map() ? "{" + text + "}" : "[" + text + "]";
}

std::string json_block(const Node& node, std::size_t indent, std::size_t column) {
  std::string text = to_json(node);
  if (node.items.empty() || column + text.size() < kLineWidth) return text;
  text = node.is_map() ? "{" : "[";
  for (const Node& item : node.items) {
    std::string lead(indent + 2, ' ');
    if (node.is_map()) lead += quote(item.key) + ": ";
    text += fmt::format("\n{}{},", lead, json_block(item, indent + 2, lead.size()));
  }
  text.back() = '\n';
  return text + std::string(indent, ' ') + (node.is_map() ? "}" : "]");
}

/// `first` starts the first line, in place of its indentation.
void add_yaml_block(const Node& node, const std::string& first, std::string& text) {
  const std::string margin(first.size(), ' ');
  for (const Node& item : node.items) {
    std::string lead = &item == node.items.data() ? first : margin;
    lead += node.is_map() ? yaml_string(item.key) + ":" : "-";
    const std::string line = to_flow_yaml(item);
    const bool listed_map = node.is_list() && item.is_map();
    const bool flows =
        !first.empty() && !listed_map && std::ranges::none_of(item.items, &Node::is_map);
    if (item.items.empty() || (flows && lead.size() + line.size() < kLineWidth)) {
      text += fmt::format("{} {}\n", lead, line);
    } else if (node.is_list()) {
      add_yaml_block(item, lead + " ", text);
    } else {
      text += lead + "\n";
      add_yaml_block(item, margin + "  ", text);
    }
  }
}

}  // namespace

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') {
      quoted += {'\\', c};
    } else if (c == '\t' || c == '\n') {
      quoted += c == '\t' ? "\\t" : "\\n";
    } else if (byte < ' ' || byte == 0x7F) {
      quoted += fmt::format("\\u{:04x}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string to_json(const Node& node) { return one_line(node, quote); }

std::string to_indented_json(const Node& node) { return json_block(node, 0, 0) + "\n"; }

std::string to_flow_yaml(const Node& node) { return one_line(node, yaml_string); }

std::string to_yaml(const Node& map) {
  std::string text;
  add_yaml_block(map, "", text);
  return text;
}

}  // namespace gpurun::schema
