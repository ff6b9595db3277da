// Attributes, subscripts and slices.
#include <algorithm>

#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

/// Jinja would find these on the Python object, so they must not pass for undefined.
std::string_view python_attributes(const Value& subject) {
  if (subject.is_number()) {
    return "as_integer_ratio bit_count bit_length conjugate denominator from_bytes imag is_integer "
           "numerator real to_bytes";
  }
  if (subject.is_list())
    return "append clear copy count extend index insert pop remove reverse sort";
  if (subject.kind == Kind::mapping) {
    return "clear copy fromkeys get items keys pop popitem setdefault update values";
  }
  if (subject.kind != Kind::string) return "";
  return "capitalize casefold center count encode endswith expandtabs find format format_map index "
         "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
         "isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix "
         "removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines "
         "startswith strip swapcase title translate upper zfill";
}

Value loop_attribute(const Value& loop, std::string_view name) {
  const std::vector<Value>& items = loop.items->values;
  const std::int64_t index = loop.number;
  const std::int64_t left = std::ssize(items) - index;
  if (name == "index0") return integer(index);
  if (name == "index") return integer(index + 1);
  if (name == "first") return boolean(index == 0);
  if (name == "last") return boolean(left == 1);
  if (name == "length") return integer(std::ssize(items));
  if (name == "revindex") return integer(left);
  if (name == "revindex0") return integer(left - 1);
  if (name == "previtem") return index > 0 ? items[index - 1] : Value{};
  if (name == "nextitem") return left > 1 ? items[index + 1] : Value{};
  unsupported("'loop." + std::string(name) + "'");
}

/// Where each character starts, and then the end.
std::vector<std::uint32_t> character_offsets(std::string_view text) {
  std::vector<std::uint32_t> offsets = {0};
  while (offsets.back() < text.size()) offsets.push_back(character_end(text, offsets.back()));
  return offsets;
}

}  // namespace

Value attribute(const Value& subject, std::string_view name) {
  if (subject.kind == Kind::loop) return loop_attribute(subject, name);
  const bool has_keys = subject.kind == Kind::mapping || subject.kind == Kind::name_space;
  if (subject.kind == Kind::undefined || (subject.kind > Kind::mapping && !has_keys) ||
      name.starts_with('_') || is_among(name, python_attributes(subject))) {
    unsupported("the attribute '" + std::string(name.substr(0, kMaxShort)) + "' of " +
                subject.described());
  }
  const Value* found = has_keys ? subject.items->find(name) : nullptr;
  return found != nullptr ? *found : Value{};
}

Value subscript(const Value& subject, const Value& key, Budget& budget) {
  if (key.kind == Kind::string) {
    const std::string_view name = key.text->bytes();
    const Value* found = subject.kind == Kind::mapping ? subject.items->find(name) : nullptr;
    return found != nullptr ? *found : attribute(subject, name);
  }
  if (subject.kind == Kind::undefined || subject.kind > Kind::mapping) {
    unsupported("an item of " + subject.described());
  }
  if (!key.is_number() || (subject.kind != Kind::string && !subject.is_list())) return {};
  if (subject.kind == Kind::string) budget.spend(subject.weight());
  const std::int64_t size = length(subject);
  const std::int64_t index = key.number < 0 ? key.number + size : key.number;
  if (index < 0 || index >= size) return {};
  if (subject.is_list()) return subject.items->values[index];
  return slice(subject, integer(index), integer(index + 1), none(), budget);
}

Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step,
            Budget& budget) {
  if (subject.kind != Kind::string && !subject.is_list()) {
    unsupported("a slice of " + subject.described());
  }
  const std::int64_t size = length(subject);
  const std::int64_t stride =
      step.kind == Kind::none ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) throw Refusal("a slice has a step of 0");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool high) {
    if (bound.kind == Kind::none) return high ? lowest + size : lowest;
    const std::int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const std::int64_t first = place(start, stride < 0);
  const std::int64_t end = place(stop, stride > 0);
  const auto within = [&](std::int64_t i) { return stride > 0 ? i < end : i > end; };

  if (subject.is_list()) {
    Items items;
    for (std::int64_t i = first; within(i); i += stride) items.add(subject.items->values[i]);
    budget.spend(items.values.size() * kStep);
    return collection(subject.kind, std::move(items));
  }
  budget.spend(4 * subject.weight());
  const std::vector<std::uint32_t> offsets = character_offsets(subject.text->bytes());
  if (stride == 1) return string(subject.text->part(offsets[first], offsets[end]));
  Text text;
  for (std::int64_t i = first; within(i); i += stride) {
    text.append(*subject.text, offsets[i], offsets[i + 1]);
  }
  return string(std::move(text));
}

}  // namespace gpurun::jinja
