#include "trainer/data/chat/expression_parser.h"

#include <algorithm>
#include <charconv>

namespace gpurun::jinja {
namespace {

using Form = Expression::Type;

void add_operand(Expression& node, Expression operand) {
  node.depth = std::max(node.depth, operand.depth + 1);
  check_limit(node.depth, kMaxDepth, "levels of nesting");
  node.operands.push_back(std::move(operand));
}

Expression node_of(Form type, std::string_view name, Expression first) {
  Expression node{type, std::string(name)};
  add_operand(node, std::move(first));
  return node;
}

Expression node_of(Form type, std::string_view name, Expression first, Expression second) {
  Expression node = node_of(type, name, std::move(first));
  add_operand(node, std::move(second));
  return node;
}

Expression literal(Value value) { return {.constant = std::move(value)}; }

}  // namespace

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  line_ = token.line;
  ++at_;
  return token;
}

bool ExpressionParser::sees(std::string_view words, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) &&
         is_among(token.text, words);
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) expected("'" + std::string(word) + "'");
}

std::string ExpressionParser::name() {
  if (peek().type != Token::Type::name) expected("a name");
  return next().text;
}

void ExpressionParser::expected(const std::string& what) {
  const Token& found = next();
  throw Refusal("expected " + what + ", but found " +
                (found.type == Token::Type::end      ? "the end"
                 : found.type == Token::Type::string ? "a string"
                                                     : "'" + found.text + "'"));
}

Expression ExpressionParser::expressions(bool conditional) {
  const auto one = [&] { return conditional ? expression() : logical("or"); };
  Expression first = one();
  if (!sees(",")) return first;
  Expression tuple = node_of(Form::tuple, "", std::move(first));
  while (accept(",") && !sees(") }} %}")) add_operand(tuple, one());
  return tuple;
}

Expression ExpressionParser::expression() {
  const Level level(nesting_, kMaxNesting);
  Expression value = logical("or");
  while (accept("if")) {
    value = node_of(Form::conditional, "", std::move(value), logical("or"));
    add_operand(value, accept("else") ? expression() : literal({}));
  }
  return value;
}

Expression ExpressionParser::logical(std::string_view word) {
  const auto operand = [&] { return word == "or" ? logical("and") : negation(); };
  Expression left = operand();
  while (accept(word)) left = node_of(Form::logical, word, std::move(left), operand());
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(nesting_, kMaxNesting);
  return node_of(Form::negation, "", negation());
}

Expression ExpressionParser::comparison() {
  Expression left = arithmetic(0);
  for (bool chained = false; sees("== != < <= > >= in") || (sees("not") && sees("in", 1));
       chained = true) {
    const bool negated = accept("not");
    const std::string& sign = next().text;
    left = node_of(chained ? Form::unsupported : Form::binary,
                   chained ? "a chain of comparisons" : sign, std::move(left), arithmetic(0));
    if (negated) left = node_of(Form::negation, "", std::move(left));
  }
  return left;
}

Expression ExpressionParser::arithmetic(std::size_t level) {
  constexpr std::string_view kSigns[] = {"+ -", "~", "* / // %", "**"};
  if (level == std::size(kSigns)) return filtered(unary());
  Expression left = arithmetic(level + 1);
  while (sees(kSigns[level])) {
    const std::string& sign = next().text;
    left = node_of(Form::binary, sign, std::move(left), arithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::unary() {
  if (!sees("+ -")) return postfix(primary());
  const Level level(nesting_, kMaxNesting);
  const std::string& sign = next().text;
  return node_of(Form::binary, sign, literal(integer(0)), unary());
}

Expression ExpressionParser::primary() {
  if (sees("true True false False")) return literal(boolean(is_among(next().text, "true True")));
  if (accept("none") || accept("None")) return literal(none());
  if (accept("[")) return bracketed(Form::list, "]");
  if (accept("{")) return bracketed(Form::mapping, "}");
  if (accept("(")) {
    Expression inner = sees(")") ? Expression{Form::tuple} : expressions();
    expect(")");
    return inner;
  }
  switch (peek().type) {
    case Token::Type::name:
      return {Form::variable, next().text};
    case Token::Type::integer:
    case Token::Type::fraction:
      return number();
    case Token::Type::string: {
      Text text;
      while (peek().type == Token::Type::string) text.append(next().text);
      return literal(string(std::move(text)));
    }
    default:
      expected("a value");
  }
}

Expression ExpressionParser::number() {
  const std::string& digits = next().text;
  std::int64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (std::to_string(value) != digits) return {Form::unsupported, "the number " + digits};
  return literal(integer(value));
}

Expression ExpressionParser::bracketed(Form type, std::string_view closer) {
  Expression node{type};
  while (!sees(closer)) {
    add_operand(node, expression());
    if (type == Form::mapping) {
      expect(":");
      add_operand(node, expression());
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return node;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (sees(". [ (")) {
    if (sees("(")) {
      subject = with_arguments(node_of(Form::call, "", std::move(subject)));
    } else if (next().text == "[") {
      subject = subscript(std::move(subject));
    } else if (peek().type == Token::Type::integer) {
      subject = node_of(Form::subscript, "", std::move(subject), number());
    } else {
      subject = node_of(Form::attribute, name(), std::move(subject));
    }
  }
  return subject;
}

Expression ExpressionParser::subscript(Expression subject) {
  Expression node =
      node_of(Form::subscript, "", std::move(subject), sees(":") ? literal(none()) : expression());
  if (sees(":")) {
    node.type = Form::slice;
    while (node.operands.size() < 4) {
      add_operand(node, accept(":") && !sees(": ]") ? expression() : literal(none()));
    }
  }
  expect("]");
  return node;
}

Expression ExpressionParser::filtered(Expression subject) {
  while (sees("| is")) {
    if (next().text == "is") {
      subject = test(std::move(subject));
    } else {
      subject = node_of(Form::filter, name(), std::move(subject));
      if (sees("(")) subject = with_arguments(std::move(subject));
    }
  }
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression node = node_of(Form::test, name(), std::move(subject));
  if (sees("(")) {
    node = with_arguments(std::move(node));
  } else if (sees("[ {") || (peek().type != Token::Type::symbol && !sees("else or and"))) {
    add_operand(node, postfix(primary()));
  }
  if (negated) return node_of(Form::negation, "", std::move(node));
  return node;
}

Expression ExpressionParser::with_arguments(Expression call) {
  const Level level(nesting_, kMaxNesting);
  expect("(");
  while (!sees(")")) {
    std::string keyword;
    if (sees("=", 1)) {
      keyword = name();
      next();
    } else if (call.operands.size() > 1 && !call.operands.back().keyword.empty()) {
      expected("an argument with a name");
    }
    check_limit(call.operands.size(), kMaxShort, "arguments in a call");
    add_operand(call, expression());
    call.operands.back().keyword = std::move(keyword);
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace gpurun::jinja
