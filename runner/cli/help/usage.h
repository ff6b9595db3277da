#pragma once

#include <string>
#include <vector>

// The command line and the job's keys as plain values, from which completions and the man page are
// written.
namespace gpurun {

struct OptionUsage {
  std::vector<std::string> names;  ///< "-o" and "--output"; or just "JOB", for an argument.
  std::string help;
  bool takes_value = false;
  std::string value;                 ///< "DIR", "FILE", "KEY=VALUE"; may be empty.
  std::vector<std::string> choices;  ///< If only these are valid.
  bool required = false;
  bool repeats = false;
};

struct CommandUsage {
  std::string name;
  std::string help;
  std::vector<OptionUsage> arguments;
  std::vector<OptionUsage> options;
};

struct Usage {
  std::string help;
  std::vector<CommandUsage> commands;  ///< The first is what `gpurun JOB` is short for.
};

struct KeyUsage {
  std::string name;                ///< "train.optimizer.momentum"
  std::string help;                ///< Markdown.
  std::vector<std::string> words;  ///< The fixed ones among its values.
};

/// Every key of a job that `--set` can name, the layers' aside.
[[nodiscard]] std::vector<KeyUsage> job_keys();

/// A shell's code for each thing that a value can be completed from.
struct Completers {
  const char* choices;  ///< With `{}` for the words.
  const char* jobs;
  const char* folders;
  const char* files;
  const char* keys;
  const char* nothing;
};

/// The one for an option's value, or an argument.
[[nodiscard]] std::string completer_of(const OptionUsage& option, const Completers& shell);

[[nodiscard]] std::string bash_completion(const Usage& usage);
[[nodiscard]] std::string zsh_completion(const Usage& usage);
/// gpurun(1), in roff.
[[nodiscard]] std::string man_page(const Usage& usage);

}  // namespace gpurun
