#include "trainer/data/chat/renderer.h"

namespace gpurun::jinja {

Text Renderer::render(const Block& root) {
  Text out;
  run_scope(root, root_, out);
  return out;
}

Renderer::Flow Renderer::run_scope(const Block& block, Scope& scope, Text& out) {
  budget_.spend(kStep * (1 + block.locals.size()));
  for (const std::string& name : block.locals) scope.values[name] = {};
  return run(block, scope, out);
}

Renderer::Flow Renderer::run(const Block& block, Scope& scope, Text& out) {
  const Level level(depth_, kMaxDepth);
  for (const Statement& statement : block.statements) {
    line_ = statement.line;
    budget_.spend(kStep);
    if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Renderer::Flow Renderer::run(const Statement& statement, Scope& scope, Text& out) {
  using Type = Statement::Type;
  switch (statement.type) {
    case Type::print:
    case Type::generation: {
      const Value value = statement.type == Type::print ? evaluate(statement.expressions[0], scope)
                                                        : captured(statement.blocks[0], {&scope});
      budget_.spend(value.weight());
      out.append(printed(value));
      break;
    }
    case Type::choice: {
      std::size_t branch = 0;
      for (const Expression& condition : statement.expressions) {
        if (is_true(evaluate(condition, scope))) break;
        ++branch;
      }
      return run(statement.blocks[branch], scope, out);
    }
    case Type::loop:
      return run_loop(statement, scope, out);
    case Type::set:
      run_set(statement, scope);
      break;
    case Type::macro:
      if (&scope != &root_) unsupported("a macro inside a loop or another macro");
      scope.values[statement.name] = {Kind::function, std::ssize(macros_)};
      macros_.push_back(&statement);
      break;
    case Type::leave:
      return Flow::leave;
    case Type::skip:
      return Flow::skip;
  }
  return Flow::onward;
}

Value Renderer::loop_items(const Statement& loop, const Scope& scope) {
  Value all = listed(evaluate(loop.expressions[0], scope));
  budget_.spend(all.items->values.size() * kStep);
  if (loop.expressions.size() == 1) return all;
  const std::size_t uses = namespace_uses_;
  Items kept;
  for (const Value& item : all.items->values) {
    Scope inner{&scope};
    assign(loop.targets, item, inner);
    if (is_true(evaluate(loop.expressions[1], inner))) kept.add(item);
  }
  // Jinja tests each item as late as it can, by when the body may have changed the namespace.
  if (uses != namespace_uses_) unsupported("a namespace in the condition of a loop");
  return collection(Kind::list, std::move(kept));
}

Renderer::Flow Renderer::run_loop(const Statement& loop, const Scope& scope, Text& out) {
  const Value list = loop_items(loop, scope);
  // Jinja runs `else` unless a pass has reached the end of the body.
  bool completed = false;
  for (std::int64_t i = 0; i < std::ssize(list.items->values); ++i) {
    Scope inner{&scope};
    inner.values["loop"] = {Kind::loop, i, nullptr, list.items};
    assign(loop.targets, list.items->values[i], inner);
    const Flow flow = run_scope(loop.blocks[0], inner, out);
    if (flow == Flow::leave) break;
    completed = completed || flow == Flow::onward;
  }
  Scope inner{&scope};
  return completed ? Flow::onward : run_scope(loop.blocks[1], inner, out);
}

void Renderer::run_set(const Statement& set, Scope& scope) {
  const Value value =
      set.blocks.empty() ? evaluate(set.expressions[0], scope) : captured(set.blocks[0], {&scope});
  if (set.name.empty()) {
    assign(set.targets, value, scope);
    return;
  }
  const Value owner = look_up(set.name, scope);
  if (owner.kind != Kind::name_space) unsupported("setting an attribute of " + owner.described());
  if (set.targets[0].starts_with('_')) unsupported("an attribute that starts with '_'");
  owner.items->set(string(set.targets[0]), value);
}

void Renderer::assign(const std::vector<std::string>& targets, const Value& value, Scope& scope) {
  if (targets.size() == 1) {
    scope.values[targets[0]] = value;
    return;
  }
  budget_.spend(targets.size() * kStep);
  const Value list = listed(value);
  if (list.items->values.size() != targets.size()) {
    throw Refusal("it sets " + std::to_string(targets.size()) + " names to " +
                  std::to_string(list.items->values.size()) + " values");
  }
  for (std::size_t i = 0; i < targets.size(); ++i) scope.values[targets[i]] = list.items->values[i];
}

Value Renderer::captured(const Block& block, Scope scope) {
  const int line = line_;
  Text out;
  run_scope(block, scope, out);
  line_ = line;
  return string(std::move(out));
}

Value Renderer::call_macro(const Statement& macro, const Call& call) {
  const std::vector<const Value*> given = call.bind(macro.targets);
  Scope inner{&root_};
  budget_.spend(given.size() * kStep);
  for (std::size_t i = 0; i < given.size(); ++i) {
    inner.values[macro.targets[i]] = given[i] != nullptr ? *given[i] : Value{};
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] == nullptr) inner.values[macro.targets[i]] = evaluate(macro.expressions[i], inner);
  }
  return captured(macro.blocks[0], std::move(inner));
}

}  // namespace gpurun::jinja
