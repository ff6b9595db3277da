#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/chat/lexer.h"
#include "trainer/data/chat/syntax.h"

namespace gpurun::jinja {

/// Reads tokens in order, and expressions from them by Jinja's grammar.
class ExpressionParser {
 public:
  ExpressionParser(std::vector<Token> tokens, int& line)
      : tokens_(std::move(tokens)), line_(line) {}

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  /// Whether a name or symbol among `words` comes next.
  [[nodiscard]] bool sees(std::string_view words, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string name();
  [[noreturn]] void expected(const std::string& what);

  Expression expression();
  /// One expression, or a tuple of several. After `if` and `in`, they may not be conditional.
  Expression expressions(bool conditional = true);

 private:
  Expression logical(std::string_view word);
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::size_t level);
  Expression unary();
  Expression primary();
  Expression number();
  Expression bracketed(Expression::Type type, std::string_view closer);
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  Expression filtered(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int& line_;
  int nesting_ = 0;
};

}  // namespace gpurun::jinja
