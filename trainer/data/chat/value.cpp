#include "trainer/data/chat/value.h"

#include <algorithm>
#include <utility>

namespace gpurun::jinja {

std::size_t Value::weight() const {
  return kStep + (text ? text->weight() : 0) + (items ? items->weight : 0);
}

std::string Value::described() const {
  constexpr const char* kNames[] = {"an undefined value", "none",        "a boolean", "an integer",
                                    "a string",           "a list",      "a tuple",   "a mapping",
                                    "a range or a view",  "an iterator", "a loop",    "a namespace",
                                    "a function"};
  return kNames[static_cast<int>(kind)];
}

std::int64_t Value::as_integer() const {
  if (!is_number()) unsupported(described() + " in place of an integer");
  return number;
}

const Text& Value::as_text() const {
  if (kind != Kind::string) unsupported(described() + " in place of a string");
  return *text;
}

void Items::count(const Value& value) {
  if (value.kind > Kind::mapping) unsupported("storing " + value.described());
  weight += value.weight();
  check_limit(weight, kMaxWork, "bytes in a list or mapping");
  if (value.items) depth = std::max(depth, value.items->depth + 1);
  check_limit(depth, kMaxNesting, "levels of nesting");
}

void Items::add(Value value) {
  check_limit(values.size() + 1, kMaxItems, "items in a list");
  count(value);
  values.push_back(std::move(value));
}

void Items::set(const Value& key, Value value) {
  check_limit(key.as_text().size(), kMaxShort, "bytes in a key");
  count(value);
  if (const Value* old = find(key.text->bytes())) {
    weight -= old->weight();
    values[old - values.data()] = std::move(value);
    return;
  }
  check_limit(keys.size() + 1, kMaxShort, "keys in a mapping");
  count(key);
  keys.push_back(key);
  values.push_back(std::move(value));
}

const Value* Items::find(std::string_view key) const {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].text->bytes() == key) return &values[i];
  }
  return nullptr;
}

Value string(Text text) { return {Kind::string, 0, std::make_shared<const Text>(std::move(text))}; }

Value string(std::string_view bytes) { return string(Text(bytes)); }

Value collection(Kind kind, Items items) {
  return {kind, 0, nullptr, std::make_shared<Items>(std::move(items))};
}

bool is_true(const Value& value) {
  if (value.kind == Kind::string) return value.text->size() > 0;
  if (value.kind > Kind::view) return true;
  return value.items ? !value.items->values.empty() : value.number != 0;
}

bool equal(const Value& left, const Value& right) {
  const Value& later = left.kind > right.kind ? left : right;
  if (later.kind > Kind::mapping) unsupported("comparing " + later.described());
  if (left.is_number() && right.is_number()) return left.number == right.number;
  if (left.kind != right.kind) return false;
  if (left.kind == Kind::string) return left.text->bytes() == right.text->bytes();
  if (left.items == right.items) return true;
  const Items& items = *left.items;
  if (items.values.size() != right.items->values.size()) return false;
  for (std::size_t i = 0; i < items.values.size(); ++i) {
    const Value* other =
        left.is_list() ? &right.items->values[i] : right.items->find(items.keys[i].text->bytes());
    if (other == nullptr || !equal(items.values[i], *other)) return false;
  }
  return true;
}

std::int64_t length(const Value& value) {
  if (value.kind == Kind::undefined) return 0;
  if (value.items && value.kind <= Kind::view) return std::ssize(value.items->values);
  if (value.kind != Kind::string) unsupported("the length of " + value.described());
  const std::string_view bytes = value.text->bytes();
  std::int64_t count = 0;
  for (std::size_t at = 0; at < bytes.size(); at = character_end(bytes, at)) ++count;
  return count;
}

Text printed(const Value& value) {
  switch (value.kind) {
    case Kind::undefined:
      return {};
    case Kind::none:
      return Text("None");
    case Kind::boolean:
      return Text(value.number != 0 ? "True" : "False");
    case Kind::integer:
      return Text(std::to_string(value.number));
    case Kind::string:
      return *value.text;
    default:
      unsupported("printing " + value.described());
  }
}

Value listed(const Value& value) {
  if (value.kind == Kind::iterator && std::exchange(value.items->spent, true)) {
    unsupported("reading an iterator twice");
  }
  if (value.is_list() || value.kind == Kind::view || value.kind == Kind::iterator) {
    return {Kind::list, 0, nullptr, value.items};
  }
  Items items;
  if (value.kind == Kind::mapping) {
    for (const Value& key : value.items->keys) items.add(key);
  } else if (value.kind == Kind::string) {
    for (std::size_t at = 0, end = 0; at < value.text->size(); at = end) {
      end = character_end(value.text->bytes(), at);
      items.add(string(value.text->part(at, end)));
    }
  } else if (value.kind != Kind::undefined) {
    unsupported("a loop over " + value.described());
  }
  return collection(Kind::list, std::move(items));
}

Items pairs(const Value& mapping) {
  if (mapping.kind != Kind::mapping) unsupported("'items' of " + mapping.described());
  Items result;
  for (std::size_t i = 0; i < mapping.items->keys.size(); ++i) {
    Items pair;
    pair.add(mapping.items->keys[i]);
    pair.add(mapping.items->values[i]);
    result.add(collection(Kind::tuple, std::move(pair)));
  }
  return result;
}

}  // namespace gpurun::jinja
