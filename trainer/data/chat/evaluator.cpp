#include "trainer/data/chat/renderer.h"

namespace gpurun::jinja {

Value Renderer::evaluate(const Expression& expression, const Scope& scope) {
  using Type = Expression::Type;
  const Level level(depth_, kMaxDepth);
  budget_.spend(kStep);
  const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
  const std::string& name = expression.name;
  switch (expression.type) {
    case Type::constant:
      return expression.constant;
    case Type::variable:
      return look_up(name, scope);
    case Type::list:
    case Type::tuple:
    case Type::mapping:
      return evaluate_collection(expression, scope);
    case Type::call:
      return evaluate_call(expression, scope);
    case Type::conditional:
      return operand(is_true(operand(1)) ? 0 : 2);
    case Type::unsupported:
      unsupported(name);
    default:
      break;
  }
  // A macro may change a namespace, so the operands are taken from left to right.
  const Value first = operand(0);
  switch (expression.type) {
    case Type::attribute:
      return attribute(first, name);
    case Type::subscript:
      return subscript(first, operand(1), budget_);
    case Type::slice: {
      const Value bounds[] = {operand(1), operand(2), operand(3)};
      return slice(first, bounds[0], bounds[1], bounds[2], budget_);
    }
    case Type::filter:
      return apply_filter(first, arguments(name, expression, scope), budget_);
    case Type::test:
      return boolean(passes_test(first, arguments(name, expression, scope), budget_));
    case Type::negation:
      return boolean(!is_true(first));
    case Type::logical:
      return is_true(first) == (name == "or") ? first : operand(1);
    default:
      return apply_operator(name, first, operand(1), budget_);
  }
}

Value Renderer::evaluate_collection(const Expression& expression, const Scope& scope) {
  const Kind kind = expression.type == Expression::Type::list    ? Kind::list
                    : expression.type == Expression::Type::tuple ? Kind::tuple
                                                                 : Kind::mapping;
  Items items;
  for (std::size_t i = 0; i < expression.operands.size(); ++i) {
    const Value value = evaluate(expression.operands[i], scope);
    if (kind == Kind::mapping) {
      items.set(value, evaluate(expression.operands[++i], scope));
    } else {
      items.add(value);
    }
  }
  return collection(kind, std::move(items));
}

Value Renderer::evaluate_call(const Expression& expression, const Scope& scope) {
  const Expression& callee = expression.operands[0];
  if (callee.type == Expression::Type::attribute) {
    const Value subject = evaluate(callee.operands[0], scope);
    return call_method(subject, arguments(callee.name, expression, scope), budget_);
  }
  const Value function = evaluate(callee, scope);
  if (function.kind != Kind::function) {
    unsupported(callee.type == Expression::Type::variable ? "the function '" + callee.name + "'"
                                                          : "calling " + function.described());
  }
  if (function.number == Value::kBuiltIn) {
    return call_function(arguments(function.text->bytes(), expression, scope), budget_);
  }
  const Statement& macro = *macros_[function.number];
  return call_macro(macro, arguments(macro.name, expression, scope));
}

Call Renderer::arguments(std::string_view name, const Expression& expression, const Scope& scope) {
  Call call{name};
  for (std::size_t i = 1; i < expression.operands.size(); ++i) {
    const Expression& argument = expression.operands[i];
    if (argument.keyword.empty()) {
      call.positional.push_back(evaluate(argument, scope));
    } else {
      call.named.set(string(argument.keyword), evaluate(argument, scope));
    }
  }
  return call;
}

Value Renderer::look_up(const std::string& name, const Scope& scope) {
  for (const Scope* at = &scope; at != nullptr; at = at->outer) {
    const auto found = at->values.find(name);
    if (found == at->values.end()) continue;
    if (found->second.kind == Kind::name_space) ++namespace_uses_;
    return found->second;
  }
  if (is_among(name, "self caller varargs kwargs")) unsupported("the name '" + name + "'");
  // `strftime_now` is left undefined, since a run must not depend on the day.
  if (!is_among(name, "raise_exception namespace range dict cycler joiner lipsum")) return {};
  return {Kind::function, Value::kBuiltIn, string(name).text};
}

}  // namespace gpurun::jinja
