#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/chat/value.h"

namespace gpurun::jinja {

struct Expression {
  enum class Type {
    constant,
    variable,
    list,
    tuple,
    mapping,    ///< Keys and values by turns.
    attribute,  ///< operands[0].name
    subscript,  ///< operands[0][operands[1]]
    slice,      ///< The subject, start, stop and step.
    call,       ///< What is called, then the arguments. So too for a filter's and a test's subject.
    filter,
    test,
    negation,     ///< not
    logical,      ///< `name` is "and" or "or".
    binary,       ///< `name` is the operator.
    conditional,  ///< The value if true, the condition, and the value if false.
    unsupported,  ///< Refused as `name`, but only if it is reached.
  };
  Type type = Type::constant;
  std::string name;
  std::vector<Expression> operands;
  Value constant;
  std::string keyword;  ///< Of an argument that is given by name.
  int depth = 0;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// Names that start undefined in this scope, whatever the template is given under them.
  std::vector<std::string> locals;
};

struct Statement {
  enum class Type {
    print,
    choice,  ///< A block for each condition, then one for `else`.
    loop,    ///< The items and perhaps a condition; the body and the block for `else`.
    set,     ///< From an expression, or else from what a block prints.
    macro,   ///< Each of `targets` is a parameter, with an expression for its default.
    generation,
    leave,  ///< break
    skip,   ///< continue
  };
  Type type = Type::print;
  int line = 0;
  std::string name;  ///< Of a macro, or of the namespace that is set.
  std::vector<std::string> targets;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

/// `line` follows the reading, so that it gives the place of a refusal.
[[nodiscard]] Block parse(std::string_view source, int& line);
/// Fills in the `locals` of a template and of the blocks in it.
void find_locals(Block& root);

}  // namespace gpurun::jinja
