#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runner/cli/help/usage.h"

namespace gpurun {
namespace {

constexpr std::string_view kZshScript = R"sh(#compdef gpurun
# Completion of gpurun for zsh, written by `gpurun completion zsh`.

_gpurun_jobs() {{ _files -g '*.(yaml|yml|json)(-.)' }}

_gpurun_setting() {{
  local key=${{PREFIX%%=*}}
  if compset -P 1 '*='; then
    case $key in
{values}      *) _files ;;
    esac
    return
  fi
  local -a keys=(
{keys}  )
  _describe -t keys 'key of the job' keys -S =
}}

_gpurun() {{
  local -a commands=(
{commands}  )
  if ((CURRENT == 2)); then
    _describe -t commands command commands
    [[ $PREFIX == -* ]] && compadd -- --help --version
    _gpurun_jobs
    return
  fi
  local command={usual}
  if (( ${{commands[(I)${{(b)words[2]}}:*]}} )); then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{cases}  esac
}}

if [[ $funcstack[1] == _gpurun ]]; then
  _gpurun "$@"
else
  compdef _gpurun gpurun
fi
)sh";

/// Its first sentence, for use within single quotes and the brackets of `_arguments`.
std::string brief(std::string_view help) {
  help = help.substr(0, help.find(". "));
  if (help.ends_with('.')) help.remove_suffix(1);
  std::string text;
  for (const char c : help) {
    if (c == '[' || c == ']' || c == ':' || c == '\\') text += '\\';
    if (c == '\'') text += "'\\'";
    if (c != '`') text += c;
  }
  return text;
}

constexpr Completers kZsh = {.choices = "({})",
                             .jobs = "_gpurun_jobs",
                             .folders = "_files -/",
                             .files = "_files",
                             .keys = "_gpurun_setting",
                             .nothing = " "};

std::string case_for(const CommandUsage& command) {
  std::string text = fmt::format("    {}) _arguments", command.name);
  for (const OptionUsage& option : command.options) {
    const std::string value =
        option.takes_value
            ? fmt::format(":{}:{}", option.value.empty() ? "value" : brief(option.value),
                          completer_of(option, kZsh))
            : "";
    for (const std::string& name : option.names) {
      const bool joins = option.takes_value && name.starts_with("--");
      text += fmt::format(" \\\n      '{}{}{}[{}]{}'", option.repeats ? "*" : "", name,
                          joins ? "=" : "", brief(option.help), value);
    }
  }
  for (const OptionUsage& argument : command.arguments) {
    text += fmt::format(" \\\n      '{}:{}:{}'", argument.repeats ? "*" : "",
                        argument.names.front(), completer_of(argument, kZsh));
  }
  return text + " ;;\n";
}

}  // namespace

std::string zsh_completion(const Usage& usage) {
  std::string keys;
  std::string values;
  for (const KeyUsage& key : job_keys()) {
    keys += fmt::format("    '{}:{}'\n", key.name, brief(key.help));
    if (key.words.size() > 1)
      values += fmt::format("      {}) compadd {} ;;\n", key.name, fmt::join(key.words, " "));
  }
  std::string commands;
  std::string cases;
  for (const CommandUsage& command : usage.commands) {
    commands += fmt::format("    '{}:{}'\n", command.name, brief(command.help));
    cases += case_for(command);
  }
  return fmt::format(kZshScript, fmt::arg("keys", keys), fmt::arg("values", values),
                     fmt::arg("commands", commands), fmt::arg("usual", usage.commands.front().name),
                     fmt::arg("cases", cases));
}

}  // namespace gpurun
