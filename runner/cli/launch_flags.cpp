#include "runner/cli/launch_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "runner/launch/environment.h"
#include "trainer/data/refuse.h"
#include "trainer/spec/schema/suggest.h"

namespace gpurun {
namespace {

struct Flag {
  std::string_view name;
  std::string_view value;  ///< As the help calls it; empty for a switch.
  std::string_view help;   ///< If it is refused: what to do instead.
  bool refused = false;
  char letter = 0;
};

constexpr std::string_view kLogs =
    "remove it: each rank's output is shown with its rank, and kept in logs/rank-N.log";

constexpr auto kFlags = std::to_array<Flag>({
    {"help", "", "Print this help", false, 'h'},
    {"nproc-per-node", "N", "Workers on this node: a number, gpu, cpu or auto; 1 by default"},
    {"nnodes", "N", "Nodes, each of which runs this command; 1 by default"},
    {"node-rank", "N", "This node's number; by default node 0 is the one with the address"},
    {"master-addr", "HOST", "Node 0's name or address"},
    {"master-port", "PORT", "Its port; by default 29500 between nodes, and a free one on one"},
    {"rdzv-endpoint", "HOST:PORT", "The same in one flag"},
    {"rdzv-backend", "NAME", "static or c10d"},
    {"rdzv-id", "ID", "The job's name among the nodes, and its TORCHELASTIC_RUN_ID"},
    {"rdzv-conf", "timeout=SECONDS", "How long the nodes wait for each other; 600 by default"},
    {"standalone", "", "One node and a free port, whatever the flags above say"},
    {"max-restarts", "N", "How often all workers start again after a failure; 0 by default"},
    {"shutdown-timeout", "SECONDS", "The time to save after a stop signal; 30 by default"},
    {"monitor-interval", "SECONDS", "Always met: a worker's end is seen at once"},
    {"role", "NAME", "The workers' ROLE_NAME"},
    {"log-dir", "DIR", "Where run folders are kept; runs by default"},
    {"module", "", "SCRIPT is a module, as for python -m", false, 'm'},
    {"no-python", "", "SCRIPT is a program of its own"},
    {"redirects", "", kLogs, true, 'r'},
    {"tee", "", kLogs, true, 't'},
    {"local-ranks-filter", "", kLogs, true},
    {"duplicate-stdout-filters", "", kLogs, true},
    {"duplicate-stderr-filters", "", kLogs, true},
    {"logs-specs", "", kLogs, true},
    {"event-log-handler", "", "remove it: summary.json in the run folder has the events", true},
    {"run-path", "", "remove it: the script runs in a Python of its own", true},
    {"start-method", "", "remove it: every worker is a new process", true},
    {"local-addr", "", "remove it: each node uses the interface that leads to the others", true},
    {"numa-binding", "", "remove it, or use --no-python with numactl", true},
    {"signals-to-handle", "", "remove it: TERM, INT, HUP, QUIT, USR1 and USR2 are passed on", true},
    {"virtual-local-rank", "", "remove it, and have each worker take the GPU LOCAL_RANK", true},
});

const Flag& find_flag(const std::string& typed) {
  const bool is_long = typed.starts_with("--");
  std::string name = typed.substr(is_long ? 2 : 1);
  std::ranges::replace(name, '_', '-');
  std::vector<const Flag*> fitting;
  std::vector<std::string> names;
  for (const Flag& flag : kFlags) {
    if (is_long ? flag.name == name : name == std::string(1, flag.letter)) return flag;
    if (is_long && flag.name.starts_with(name)) fitting.push_back(&flag);
    if (!flag.refused) names.emplace_back(flag.name);
  }
  if (fitting.size() == 1) return *fitting.front();
  const std::string nearest = schema::nearest_name(name, names);
  refuse_key(typed, fitting.empty() ? "there is no such flag" : "this fits several flags",
             nearest.empty() ? "see `gpurun launch --help`; the script's own flags follow its name"
                             : fmt::format("did you mean --{}?", nearest));
}

void require_honoured(const Flag& flag, const std::string& typed) {
  if (!flag.refused) return;
  refuse_key(typed, "gpurun launch cannot honour this flag of torchrun", std::string(flag.help));
}

void read_defaults(const EnvironmentMap& environment, LaunchWords& read) {
  for (const Flag& flag : kFlags) {
    std::string name = "PET_";
    for (const char c : flag.name) {
      name += c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    }
    const auto found = environment.find(name);
    if (found == environment.end() || found->second.empty()) continue;
    if (flag.value.empty() && found->second == "0") continue;
    require_honoured(flag, name);
    read.flags[std::string(flag.name)] = found->second;
  }
}

}  // namespace

LaunchWords read_launch_words(const std::vector<std::string>& words,
                              const EnvironmentMap& environment) {
  LaunchWords read;
  read_defaults(environment, read);
  auto word = words.begin();
  while (word != words.end() && word->size() > 1 && word->starts_with('-')) {
    const std::string& text = *word++;
    if (text == "--") break;
    const std::size_t equals = text.find('=');
    const std::string typed = text.substr(0, equals);
    const Flag& flag = find_flag(typed);
    require_honoured(flag, typed);
    std::string& value = read.flags[std::string(flag.name)];
    if (flag.value.empty()) {
      if (equals != std::string::npos) refuse_key(typed, "this flag takes no value", "remove it");
      value = "1";
    } else if (equals != std::string::npos) {
      value = text.substr(equals + 1);
    } else if (word != words.end() && !word->starts_with("--")) {
      value = *word++;
    } else {
      refuse_key(typed, "its value is missing", fmt::format("write {} {}", typed, flag.value));
    }
  }
  read.script.assign(word, words.end());
  return read;
}

CommandUsage launch_usage() {
  CommandUsage usage{
      .name = "launch",
      .help = "Run a script as torchrun would, with its flags",
      .arguments = {
          {.names = {"SCRIPT"}, .help = "A Python script", .takes_value = true, .required = true},
          {.names = {"ARGS"}, .help = "Its arguments", .takes_value = true, .repeats = true}}};
  for (const Flag& flag : kFlags) {
    if (flag.refused || flag.name == "help") continue;
    OptionUsage option{.help = std::string(flag.help),
                       .takes_value = !flag.value.empty(),
                       .value = std::string(flag.value)};
    if (flag.letter != 0) option.names.push_back(fmt::format("-{}", flag.letter));
    option.names.push_back(fmt::format("--{}", flag.name));
    usage.options.push_back(std::move(option));
  }
  return usage;
}

std::string launch_help() {
  std::string text =
      "Run a script as torchrun would\nUsage: gpurun launch [FLAGS] SCRIPT [ARGS]\n\nFlags:\n";
  for (const Flag& flag : kFlags) {
    if (flag.refused) continue;
    const std::string letter = flag.letter != 0 ? fmt::format("-{},", flag.letter) : "";
    text += fmt::format("  {:<30}{}\n", fmt::format("{}--{} {}", letter, flag.name, flag.value),
                        flag.help);
  }
  return text +
         "\nA flag may be spelled with underscores. The interpreter is $PYTHON_EXEC, or else the "
         "python in PATH.\n";
}

}  // namespace gpurun
