#include <utility>

#include "trainer/data/chat/expression_parser.h"
#include "trainer/data/chat/syntax.h"

namespace gpurun::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, int& line) : in_(tokenize(source, line), line) {}

  /// Reads on to the end, or else to a tag among `enders`, whose name then comes next.
  Block block(std::string_view enders) {
    const Level level(nesting_, kMaxNesting);
    Block result;
    while (in_.peek().type != Token::Type::end) {
      Statement statement{.line = in_.peek().line};
      if (in_.peek().type == Token::Type::text) {
        statement.expressions.push_back({.constant = string(in_.next().text)});
      } else if (in_.accept("{{")) {
        statement.expressions.push_back(in_.expressions());
        in_.expect("}}");
      } else {
        in_.expect("{%");
        if (in_.sees(enders)) return result;
        read_tag(statement);
        in_.expect("%}");
      }
      result.statements.push_back(std::move(statement));
    }
    if (!enders.empty())
      in_.expected("'" + std::string(enders.substr(enders.rfind(' ') + 1)) + "'");
    return result;
  }

 private:
  using Type = Statement::Type;

  void read_tag(Statement& statement) {
    const std::string tag = in_.name();
    if (tag == "if") {
      read_choice(statement);
    } else if (tag == "for") {
      read_loop(statement);
    } else if (tag == "set") {
      read_set(statement);
    } else if (tag == "macro") {
      read_macro(statement);
    } else if (tag == "generation") {
      statement.type = Type::generation;
      read_body(statement, "endgeneration", false);
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) unsupported("'" + tag + "' outside a loop's own body");
      statement.type = tag == "break" ? Type::leave : Type::skip;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      throw Refusal("'" + tag + "' is out of place");
    } else {
      unsupported("the tag '" + tag + "'");
    }
  }

  /// Adds a block to the statement, and gives the tag that ended it.
  std::string read_body(Statement& statement, std::string_view enders, bool in_loop) {
    in_.accept(":");
    in_.expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    statement.blocks.push_back(block(enders));
    in_loop_ = outer;
    return in_.name();
  }

  void read_else(Statement& statement, const std::string& tag, std::string_view ender) {
    if (tag == "else") {
      read_body(statement, ender, in_loop_);
    } else {
      statement.blocks.emplace_back();
    }
  }

  std::string target() {
    if (in_.sees("loop true True false False none None")) in_.expected("a name that can be set");
    return in_.name();
  }

  void read_targets(Statement& statement) {
    const bool bracketed = in_.accept("(");
    do {
      statement.targets.push_back(target());
    } while (in_.accept(","));
    if (bracketed) in_.expect(")");
  }

  void read_choice(Statement& statement) {
    statement.type = Type::choice;
    std::string tag = "elif";
    while (tag == "elif") {
      statement.expressions.push_back(in_.expressions(false));
      tag = read_body(statement, "elif else endif", in_loop_);
    }
    read_else(statement, tag, "endif");
  }

  void read_loop(Statement& statement) {
    statement.type = Type::loop;
    read_targets(statement);
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    if (in_.sees("recursive")) unsupported("a recursive loop");
    read_else(statement, read_body(statement, "else endfor", true), "endfor");
  }

  void read_set(Statement& statement) {
    statement.type = Type::set;
    if (in_.sees(".", 1)) {
      statement.name = target();
      in_.next();
      statement.targets.push_back(in_.name());
    } else {
      read_targets(statement);
    }
    if (in_.accept("=")) {
      statement.expressions.push_back(in_.expressions());
    } else {
      read_body(statement, "endset", false);
    }
  }

  void read_macro(Statement& statement) {
    statement.type = Type::macro;
    statement.name = target();
    in_.expect("(");
    while (!in_.accept(")")) {
      if (!statement.targets.empty()) in_.expect(",");
      statement.targets.push_back(target());
      check_limit(statement.targets.size(), kMaxShort, "arguments in a call");
      statement.expressions.push_back(in_.accept("=") ? in_.expression() : Expression{});
    }
    read_body(statement, "endmacro", false);
  }

  ExpressionParser in_;
  int nesting_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) {
  Block root = StatementParser(source, line).block("");
  find_locals(root);
  return root;
}

}  // namespace gpurun::jinja
