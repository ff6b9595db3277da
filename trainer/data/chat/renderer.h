#pragma once

#include <map>
#include <string>
#include <vector>

#include "trainer/data/chat/builtins.h"
#include "trainer/data/chat/syntax.h"

namespace gpurun::jinja {

struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string, Value> values;
};

/// One rendering of a template. Statements are in renderer.cpp, and expressions in evaluator.cpp.
class Renderer {
 public:
  /// `line` follows the rendering, so that it gives the place of a refusal.
  Renderer(const Scope& given, Budget budget, int& line)
      : root_{&given}, budget_(budget), line_(line) {}

  [[nodiscard]] Text render(const Block& root);

 private:
  enum class Flow { onward, leave, skip };

  Flow run_scope(const Block& block, Scope& scope, Text& out);
  Flow run(const Block& block, Scope& scope, Text& out);
  Flow run(const Statement& statement, Scope& scope, Text& out);
  Flow run_loop(const Statement& loop, const Scope& scope, Text& out);
  Value loop_items(const Statement& loop, const Scope& scope);
  void run_set(const Statement& set, Scope& scope);
  void assign(const std::vector<std::string>& targets, const Value& value, Scope& scope);
  Value captured(const Block& block, Scope scope);
  Value call_macro(const Statement& macro, const Call& call);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_collection(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  Call arguments(std::string_view name, const Expression& expression, const Scope& scope);
  Value look_up(const std::string& name, const Scope& scope);

  Scope root_;
  std::vector<const Statement*> macros_;
  Budget budget_;
  int& line_;
  int depth_ = 0;
  std::size_t namespace_uses_ = 0;
};

}  // namespace gpurun::jinja
