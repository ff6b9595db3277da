#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/chat/bounds.h"
#include "trainer/data/chat/text.h"

namespace gpurun::jinja {

/// Python's types, kept apart wherever a template could tell them apart.
enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  string,
  list,
  tuple,
  mapping,
  // No list or mapping holds one of the rest, so values form no cycles.
  view,        ///< What `range` and a mapping's `items` give.
  iterator,    ///< What `select` and `map` give: always true, without a length, and read once.
  loop,        ///< `number` is the index into the items.
  name_space,  ///< The one kind that a template can change.
  function,    ///< `number` is the index of a macro, or `kBuiltIn`.
};

struct Items;

/// A copy shares the text or the items.
struct Value {
  static constexpr std::int64_t kBuiltIn = -1;

  Kind kind = Kind::undefined;
  std::int64_t number = 0;
  std::shared_ptr<const Text> text;  ///< Also the name of a function.
  std::shared_ptr<Items> items;

  [[nodiscard]] bool is_number() const { return kind == Kind::boolean || kind == Kind::integer; }
  [[nodiscard]] bool is_list() const { return kind == Kind::list || kind == Kind::tuple; }
  [[nodiscard]] bool is_null() const { return kind == Kind::undefined || kind == Kind::none; }
  /// The work of reading all of it.
  [[nodiscard]] std::size_t weight() const;
  /// Its kind for a message, such as "a list".
  [[nodiscard]] std::string described() const;

  // These refuse any other kind.
  [[nodiscard]] std::int64_t as_integer() const;
  [[nodiscard]] const Text& as_text() const;
};

struct Items {
  std::vector<Value> values;
  std::vector<Value> keys;  ///< Strings, of a mapping or a namespace.
  std::size_t weight = 0;
  int depth = 0;
  bool spent = false;  ///< Of an iterator.

  void add(Value value);
  void set(const Value& key, Value value);
  [[nodiscard]] const Value* find(std::string_view key) const;

 private:
  void count(const Value& value);
};

[[nodiscard]] inline Value none() { return {Kind::none}; }
[[nodiscard]] inline Value boolean(bool holds) { return {Kind::boolean, holds ? 1 : 0}; }
[[nodiscard]] inline Value integer(std::int64_t number) { return {Kind::integer, number}; }
[[nodiscard]] Value string(Text text);
/// Text of the template's own.
[[nodiscard]] Value string(std::string_view bytes);
[[nodiscard]] Value collection(Kind kind, Items items);

[[nodiscard]] bool is_true(const Value& value);
[[nodiscard]] bool equal(const Value& left, const Value& right);
[[nodiscard]] std::int64_t length(const Value& value);
/// Python's `str`.
[[nodiscard]] Text printed(const Value& value);
/// The list of what a `for` would meet.
[[nodiscard]] Value listed(const Value& value);
/// A mapping's keys and values in tuples.
[[nodiscard]] Items pairs(const Value& mapping);

}  // namespace gpurun::jinja
