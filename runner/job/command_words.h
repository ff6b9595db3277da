#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// The words of a `command`. In a word, `${NAME}` is a variable, and the dollar signs directly
// before a `{NAME}` count in pairs, so `$${NAME}` is that text itself. All else is plain text.
namespace gpurun {

struct SplitCommand {
  std::vector<std::string> words;
  std::string problem;  ///< Completes "`command` ...". If there is one, the words mean nothing.
  std::string remedy;
};

/// Splits a line as a shell would. `$NAME` outside single quotes becomes `${NAME}`, and a leading
/// `~` becomes `${HOME}`. What only a shell could carry out is a problem.
[[nodiscard]] SplitCommand split_command(std::string_view line);

/// The word that expands to exactly this text.
[[nodiscard]] std::string literal_word(std::string_view text);

/// The start of a word that expands to this text and then that variable.
[[nodiscard]] std::string text_and_variable(std::string_view text, std::string_view name);

/// The word with `value_of` each name in its place.
[[nodiscard]] std::string expand_word(
    std::string_view word, const std::function<std::string(const std::string&)>& value_of);

}  // namespace gpurun
