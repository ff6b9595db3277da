// Jinja binds names when it compiles. If a scope's first mention of a name sets it, outside any
// `if`, and no scope around it mentions the name, then it is undefined until it is set: a loop
// that comes earlier does not see what the template was given under that name.
#include <set>

#include "trainer/data/chat/syntax.h"

namespace gpurun::jinja {
namespace {

class Mentions {
 public:
  explicit Mentions(const Mentions* outer) : outer_(outer) {}

  void read_scope(Block& scope) {
    note(scope, &scope.locals);
    read_inner_scopes(scope);
  }

 private:
  using Type = Statement::Type;

  [[nodiscard]] bool has(const std::string& name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->has(name));
  }

  void note(const Expression& expression) {
    if (expression.type == Expression::Type::variable) names_.insert(expression.name);
    for (const Expression& operand : expression.operands) note(operand);
  }

  void note_set(const std::string& name, std::vector<std::string>* locals) {
    if (locals != nullptr && !has(name)) locals->push_back(name);
    names_.insert(name);
  }

  void note(const Block& block, std::vector<std::string>* locals) {
    for (const Statement& statement : block.statements) {
      if (statement.type == Type::macro) {
        note_set(statement.name, locals);
      } else if (statement.type == Type::loop) {
        note(statement.expressions.front());
      } else {
        for (const Expression& expression : statement.expressions) note(expression);
      }
      if (statement.type == Type::choice) {
        for (const Block& branch : statement.blocks) note(branch, nullptr);
      } else if (statement.type == Type::set && !statement.name.empty()) {
        names_.insert(statement.name);
      } else if (statement.type == Type::set) {
        for (const std::string& target : statement.targets) note_set(target, locals);
      }
    }
  }

  void read_inner_scopes(Block& block) const {
    for (Statement& statement : block.statements) {
      for (Block& inner : statement.blocks) {
        if (statement.type == Type::choice) {
          read_inner_scopes(inner);
          continue;
        }
        Mentions mentions(this);
        if (statement.type != Type::set && &inner == statement.blocks.data()) {
          mentions.names_.insert(statement.targets.begin(), statement.targets.end());
        }
        if (statement.type == Type::macro) {
          for (const Expression& fallback : statement.expressions) mentions.note(fallback);
        }
        mentions.read_scope(inner);
      }
    }
  }

  const Mentions* outer_;
  std::set<std::string> names_;
};

}  // namespace

void find_locals(Block& root) { Mentions(nullptr).read_scope(root); }

}  // namespace gpurun::jinja
