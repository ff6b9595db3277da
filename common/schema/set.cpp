#include "common/schema/set.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "common/core/error.h"
#include "common/schema/parse.h"

namespace gpurun::schema {
namespace {

struct Setting {
  std::vector<std::string> steps;
  std::string value;
};

std::optional<Setting> split(const std::string& argument) {
  Setting setting{.steps = {""}};
  bool in_quotes = false;
  for (std::size_t i = 0; i < argument.size() && setting.steps.size() <= kMostLevels; ++i) {
    const char c = argument[i];
    if (c == '"') {
      in_quotes = !in_quotes;
    } else if (!in_quotes && c == '=') {
      if (std::ranges::count(setting.steps, "") > 0) break;
      setting.value = argument.substr(i + 1);
      return setting;
    } else if (!in_quotes && (c == '.' || c == '[')) {
      setting.steps.emplace_back();
    } else if (in_quotes || c != ']') {
      setting.steps.back() += c;
    }
  }
  return std::nullopt;
}

Node parse_value(const std::string& text, const std::string& where) {
  try {
    Node value = parse(text, {.name = where, .numbered = false, .from_set = true});
    if (text.size() != 1 || !value.text.empty()) return value;
  } catch (const Error&) {
    if (text.find_first_of("[{\"'") == 0) throw;
  }
  // The shell has already taken the quotes off such values as ',' and '*_id'.
  return {.kind = Node::Kind::scalar, .text = text, .where = where, .from_set = true};
}

std::optional<std::size_t> position_in(const std::string& step) {
  std::size_t position = 0;
  const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), position);
  if (error != std::errc{} || end != step.data() + step.size()) return std::nullopt;
  return position;
}

/// Replaces a value and leaves its key.
void replace(Node& node, Node value) {
  value.key = std::move(node.key);
  value.key_where = value.where;
  node = std::move(value);
}

Node& value_in_map(Node& node, const std::string& name, const std::string& where) {
  if (!node.is_map()) {
    Node map{.kind = Node::Kind::map, .where = where, .from_set = true};
    if (!node.is_null()) map.add("", node).displaced = true;
    replace(node, std::move(map));
  }
  for (Node& item : node.items) {
    if (!item.displaced && item.key == name) return item;
  }
  return node.add(name, {.where = where, .from_set = true, .key_where = where});
}

Node& item_in_list(Node& list, std::size_t position, const std::string& where) {
  if (position > list.items.size()) {
    throw Error(
        {Fault::invalid_job, where,
         fmt::format("there is no position {} in a list of {}", position, list.items.size()),
         fmt::format("positions count from 0, and {} adds to the end", list.items.size())});
  }
  if (position == list.items.size()) list.items.push_back({.where = where, .from_set = true});
  return list.items[position];
}

/// The options of a list item that is `name` or `name: options`, as a layer is.
Node& options_of(Node& item) {
  if (item.is_text()) {
    Node map{.kind = Node::Kind::map, .where = item.where};
    map.add(item.text, {.where = item.where, .key_where = item.where});
    item = std::move(map);
  }
  return item.is_map() && item.items.size() == 1 ? item.items.front() : item;
}

/// The value that the steps lead to, which is made if need be.
Node& reach(Node& document, const std::vector<std::string>& steps, const std::string& where) {
  Node* node = &document;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::optional<std::size_t> position = position_in(steps[i]);
    if (!node->is_list() || !position) {
      node = &value_in_map(*node, steps[i], where);
      continue;
    }
    node = &item_in_list(*node, *position, where);
    if (i + 1 == steps.size()) break;
    // The layer's name may be left out: `layers.0.units` is `layers.0.dense.units`.
    node = &options_of(*node);
    if (node->key == steps[i + 1]) ++i;
    // In `residual: [...]` the list is short for the key that comes before the position.
    if (node->is_list() && i + 2 < steps.size() && position_in(steps[i + 2]) &&
        !position_in(steps[i + 1])) {
      Node map{.kind = Node::Kind::map, .where = node->where};
      map.add(steps[i + 1], *node).key_where = where;
      replace(*node, std::move(map));
    }
  }
  return *node;
}

}  // namespace

void apply_set(Node& document, const std::string& argument) {
  const std::string where = "--set " + argument;
  const std::optional<Setting> setting = split(argument);
  if (!setting) {
    throw Error({Fault::invalid_job, where, "this is not KEY=VALUE",
                 "write it as in --set train.epochs=5"});
  }
  Node value = parse_value(setting->value, where);
  replace(reach(document, setting->steps, where), std::move(value));
}

Node set_value(Node& document, const std::string& key, Node value) {
  const std::optional<Setting> setting = split(key + "=");
  if (!setting || !setting->value.empty()) {
    throw Error({Fault::invalid_job, value.key_where, fmt::format("`{}` is no key of a job", key),
                 "join names with dots, as in train.learning_rate"});
  }
  Node& node = reach(document, setting->steps, value.key_where);
  value.key = node.key;
  return std::exchange(node, std::move(value));
}

}  // namespace gpurun::schema
