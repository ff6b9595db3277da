#include <algorithm>

#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view sign, const Value& left, const Value& right) {
  unsupported("'" + std::string(sign) + "' between " + left.described() + " and " +
              right.described());
}

std::int64_t calculate(std::string_view sign, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (sign == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (sign != "//" && sign != "%") {
    unsupported("the operator '" + std::string(sign) + "'");
  } else if (right == 0) {
    throw Refusal("it divides by zero");
  } else if (right == -1) {
    return sign == "%" ? 0 : calculate("-", 0, left);
  } else {
    // Python rounds down, where C++ rounds towards zero.
    const std::int64_t down = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    return sign == "%" ? left % right + down * right : left / right - down;
  }
  if (overflows) unsupported("an integer of more than 64 bits");
  return result;
}

bool is_ordered(std::string_view sign, const Value& left, const Value& right) {
  int order = 0;
  if (left.is_number() && right.is_number()) {
    order = left.number < right.number ? -1 : left.number > right.number ? 1 : 0;
  } else if (left.kind == Kind::string && right.kind == Kind::string) {
    order = left.text->bytes().compare(right.text->bytes());
  } else {
    refuse_operands(sign, left, right);
  }
  return order == 0 ? sign.ends_with('=') : (order < 0) == sign.starts_with('<');
}

bool holds(const Value& whole, const Value& part) {
  if (whole.kind == Kind::string) {
    return find_text(whole.text->bytes(), part.as_text().bytes()) != kNowhere;
  }
  // Python can look for neither among a mapping's keys.
  if (!whole.is_list() && whole.kind != Kind::iterator && part.items) {
    refuse_operands("in", part, whole);
  }
  const Value list = listed(whole);
  return std::ranges::any_of(list.items->values,
                             [&](const Value& item) { return equal(item, part); });
}

Value concatenated(const Value& left, const Value& right) {
  Text text = printed(left);
  text.append(printed(right));
  return string(std::move(text));
}

Value repeated(const Text& text, std::int64_t times, Budget& budget) {
  Text result;
  for (std::int64_t i = 0; i < times && text.size() > 0; ++i) {
    budget.spend(text.weight());
    result.append(text);
  }
  return string(std::move(result));
}

}  // namespace

Value apply_operator(std::string_view sign, const Value& left, const Value& right, Budget& budget) {
  if (sign == "==" || sign == "!=") {
    budget.spend(std::min(left.weight(), right.weight()));
    return boolean(equal(left, right) == (sign == "=="));
  }
  budget.spend(left.weight() + right.weight());
  if (sign == "in") return boolean(holds(right, left));
  if (sign == "~") return concatenated(left, right);
  if (sign.starts_with('<') || sign.starts_with('>')) return boolean(is_ordered(sign, left, right));
  if (left.is_number() && right.is_number()) {
    return integer(calculate(sign, left.number, right.number));
  }
  if (sign == "+" && left.kind == right.kind) {
    if (left.kind == Kind::string) return concatenated(left, right);
    if (left.is_list()) {
      Items items = *left.items;
      for (const Value& item : right.items->values) items.add(item);
      return collection(left.kind, std::move(items));
    }
  }
  if (sign == "*" && left.kind == Kind::string) {
    return repeated(*left.text, right.as_integer(), budget);
  }
  if (sign == "*" && right.kind == Kind::string) {
    return repeated(*right.text, left.as_integer(), budget);
  }
  refuse_operands(sign, left, right);
}

}  // namespace gpurun::jinja
