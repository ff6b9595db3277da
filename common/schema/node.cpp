#include "common/schema/node.h"

#include <utility>

namespace gpurun::schema {

Node Node::string(std::string content) {
  return {.kind = Kind::scalar, .text = std::move(content), .quoted = true};
}

Node Node::literal(std::string content) {
  return {.kind = Kind::scalar, .text = std::move(content)};
}

Node Node::list(std::vector<Node> values) {
  return {.kind = Kind::list, .items = std::move(values)};
}

Node Node::map() { return {.kind = Kind::map}; }

bool Node::is_word(std::string_view word) const { return is_text() && lowercase(text) == word; }

const Node* Node::find(std::string_view name) const {
  if (!is_map()) return nullptr;
  for (const Node& item : items) {
    if (!item.displaced && item.key == name) return &item;
  }
  return nullptr;
}

Node& Node::add(std::string name, Node value) {
  value.key = std::move(name);
  return items.emplace_back(std::move(value));
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

}  // namespace gpurun::schema
