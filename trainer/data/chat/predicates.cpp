// Jinja's tests, as in `x is defined`.
#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

bool is_of_kind(const Value& subject, std::string_view name) {
  const Kind kind = subject.kind;
  if (name == "defined") return kind != Kind::undefined;
  if (name == "undefined") return kind == Kind::undefined;
  if (name == "none") return kind == Kind::none;
  if (name == "boolean") return kind == Kind::boolean;
  if (name == "true") return kind == Kind::boolean && subject.number == 1;
  if (name == "false") return kind == Kind::boolean && subject.number == 0;
  if (name == "integer") return kind == Kind::integer;
  if (name == "number") return subject.is_number();
  if (name == "float") return false;  // No float is ever made.
  if (name == "string") return kind == Kind::string;
  if (name == "mapping") return kind == Kind::mapping;
  if (name == "odd") return subject.as_integer() % 2 != 0;
  if (name == "even") return subject.as_integer() % 2 == 0;
  if (name == "iterable" || (name == "sequence" && kind != Kind::view)) {
    const Kind last = name == "iterable" ? Kind::loop : Kind::mapping;
    return kind == Kind::undefined || (kind >= Kind::string && kind <= last);
  }
  unsupported("the test '" + std::string(name.substr(0, kMaxShort)) + "'");
}

}  // namespace

bool passes_test(const Value& subject, const Call& call, Budget& budget) {
  // An operator, then its other names.
  constexpr std::string_view kComparisons[] = {
      "== eq equalto", "!= ne", "< lt lessthan", "<= le", "> gt greaterthan", ">= ge", "in"};
  for (const std::string_view names : kComparisons) {
    if (!is_among(call.name, names)) continue;
    call.takes(1, 1);
    const std::string_view sign = names.substr(0, names.find(' '));
    return is_true(apply_operator(sign, subject, call.positional[0], budget));
  }
  if (call.name == "divisibleby") {
    call.takes(1, 1);
    return !is_true(apply_operator("%", subject, call.positional[0], budget));
  }
  const bool passes = is_of_kind(subject, call.name);
  call.takes(0, 0);
  return passes;
}

}  // namespace gpurun::jinja
