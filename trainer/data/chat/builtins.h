#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/chat/value.h"

// What Jinja and Python do with values. Those with a `Budget` pay for their own work.
namespace gpurun::jinja {

/// A call of a function, a method, a filter or a test, less its subject.
struct Call {
  std::string_view name;
  std::vector<Value> positional;
  Items named;

  /// The argument for each of `parameters`, or null. Any other argument is refused.
  [[nodiscard]] std::vector<const Value*> bind(const std::vector<std::string>& parameters) const;
  /// Refuses another number of arguments, and any with a name.
  void takes(std::size_t least, std::size_t most) const;
  [[nodiscard]] std::size_t weight() const;
};

// operators.cpp
[[nodiscard]] Value apply_operator(std::string_view sign, const Value& left, const Value& right,
                                   Budget& budget);

// access.cpp
[[nodiscard]] Value attribute(const Value& subject, std::string_view name);
[[nodiscard]] Value subscript(const Value& subject, const Value& key, Budget& budget);
[[nodiscard]] Value slice(const Value& subject, const Value& start, const Value& stop,
                          const Value& step, Budget& budget);

// functions.cpp
[[nodiscard]] Value call_function(const Call& call, Budget& budget);

// methods.cpp
[[nodiscard]] Value call_method(const Value& subject, const Call& call, Budget& budget);
/// `how` is "upper", "lower", "capitalize" or "title". Jinja's words are not Python's.
[[nodiscard]] Text recased(const Text& text, std::string_view how, bool jinja_words);

// filters.cpp
[[nodiscard]] Value apply_filter(const Value& subject, const Call& call, Budget& budget);

// predicates.cpp
[[nodiscard]] bool passes_test(const Value& subject, const Call& call, Budget& budget);

// to_json.cpp
[[nodiscard]] Text to_json(const Value& subject, const Call& call);

}  // namespace gpurun::jinja
