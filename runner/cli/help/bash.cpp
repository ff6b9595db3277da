#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runner/cli/help/usage.h"

namespace gpurun {
namespace {

constexpr std::string_view kBashScript =
    R"sh(# Completion of gpurun for bash, written by `gpurun completion bash`.

_gpurun_offer() {{
  local word
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen "$@" -- "$current")
}}

_gpurun_paths() {{
  compopt -o filenames 2>/dev/null
  _gpurun_offer "$@"
}}

_gpurun_jobs() {{
  local ending
  _gpurun_paths -d
  for ending in yaml yml json; do _gpurun_offer -f -X "!*.$ending"; done
}}

_gpurun_setting() {{
  case $1 in
    '')
      compopt -o nospace 2>/dev/null
      _gpurun_offer -S = -W '{keys}' ;;
{values}    *) _gpurun_paths -f ;;
  esac
}}

_gpurun() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} at=$((COMP_CWORD - 1)) command=${{COMP_WORDS[1]}} cut=yes
  COMPREPLY=()
  # bash cuts words at `=`, as in --device=cpu and --set train.shuffle=false.
  if [[ $current == = ]]; then
    current=
  elif [[ ${{COMP_WORDS[at]}} == = ]]; then
    at=$((at - 1))
  else
    cut=
  fi
  if [[ -n $cut && ${{COMP_WORDS[at]}} != -* ]]; then
    _gpurun_setting "${{COMP_WORDS[at]}}"
    return
  fi
  if ((COMP_CWORD == 1)); then
    _gpurun_offer -W '{commands} --help --version'
    _gpurun_jobs
    return
  fi
  [[ ' {commands} ' == *" $command "* ]] || command={usual}
  case "$command ${{COMP_WORDS[at]}}" in
{options}    *)
      [[ $current == -* ]] && command+=' -'
      case $command in
{arguments}      esac ;;
  esac
}}

complete -F _gpurun gpurun
)sh";

constexpr Completers kBash = {.choices = "_gpurun_offer -W '{}'",
                              .jobs = "_gpurun_jobs",
                              .folders = "_gpurun_paths -d",
                              .files = "_gpurun_paths -f",
                              .keys = "_gpurun_setting ''",
                              .nothing = ":"};

}  // namespace

std::string bash_completion(const Usage& usage) {
  std::vector<std::string> keys;
  std::string values;
  for (const KeyUsage& key : job_keys()) {
    keys.push_back(key.name);
    // One word alone, such as `auto`, stands beside numbers or paths.
    if (key.words.size() < 2) continue;
    values +=
        fmt::format("    {}) _gpurun_offer -W '{}' ;;\n", key.name, fmt::join(key.words, " "));
  }
  std::vector<std::string> commands;
  std::string options;
  std::string arguments;
  for (const CommandUsage& command : usage.commands) {
    commands.push_back(command.name);
    std::vector<std::string> names;
    for (const OptionUsage& option : command.options) {
      for (const std::string& name : option.names) {
        names.push_back(name);
        if (option.takes_value)
          options +=
              fmt::format("    '{} {}') {} ;;\n", command.name, name, completer_of(option, kBash));
      }
    }
    arguments += fmt::format("        '{} -') _gpurun_offer -W '{}' ;;\n", command.name,
                             fmt::join(names, " "));
    if (command.arguments.empty()) continue;
    arguments += fmt::format("        {}) {} ;;\n", command.name,
                             completer_of(command.arguments.back(), kBash));
  }
  return fmt::format(kBashScript, fmt::arg("keys", fmt::to_string(fmt::join(keys, " "))),
                     fmt::arg("values", values),
                     fmt::arg("commands", fmt::to_string(fmt::join(commands, " "))),
                     fmt::arg("usual", commands.front()), fmt::arg("options", options),
                     fmt::arg("arguments", arguments));
}

}  // namespace gpurun
