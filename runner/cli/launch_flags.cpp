#include "runner/cli/launch_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "common/schema/suggest.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/launch/process_spec.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

struct Flag {
  std::string_view name;
  std::string_view value;  ///< As the help calls it; empty for a switch.
  std::string_view help;
  char letter = 0;
};

constexpr auto kFlags = std::to_array<Flag>({
    {"help", "", "Print this help", 'h'},
    {"nproc-per-node", "N", "Workers on this node: a number, gpu, cpu or auto; 1 by default"},
    {"nnodes", "N",
     "Nodes that run this command, 1 by default; under c10d, MIN:MAX may come and go"},
    {"node-rank", "N", "This node's number; by default node 0 is the one with the address"},
    {"master-addr", "HOST", "Node 0's name or address"},
    {"master-port", "PORT", "Its port; by default 29500 between nodes, and a free one on one"},
    {"rdzv-endpoint", "HOST:PORT", "The same in one flag"},
    {"rdzv-backend", "NAME", "static or c10d"},
    {"rdzv-id", "ID", "The job's name among the nodes, and its TORCHELASTIC_RUN_ID"},
    {"rdzv-conf", "KEY=VALUE,...", "Such as timeout=600, the seconds to wait for the other nodes"},
    {"local-addr", "HOST", "Under c10d, the address by which workers reach this node"},
    {"standalone", "", "One node and a free port, whatever the flags above say"},
    {"max-restarts", "N", "How often all workers start again after a failure; 0 by default"},
    {"shutdown-timeout", "SECONDS", "The time to save after a stop signal; 30 by default"},
    {"signals-to-handle", "SIGNAL,...", "More signals that stop the job, such as SIGUSR1"},
    {"monitor-interval", "SECONDS", "Always met: a worker's end is seen at once"},
    {"role", "NAME", "The workers' ROLE_NAME"},
    {"virtual-local-rank", "", "Each worker sees only its own GPU, and has the LOCAL_RANK 0"},
    {"numa-binding", "MODE", "Bind workers to CPUs: node, socket, exclusive or core-complex"},
    {"module", "", "SCRIPT is a module, as for python -m", 'm'},
    {"no-python", "", "SCRIPT is a program of its own"},
    {"run-path", "", "SCRIPT is a Python file, whatever the two flags above say"},
    {"start-method", "NAME", "spawn, fork or forkserver; with each, a worker is a new Python"},
    {"log-dir", "DIR", "Where run folders are kept; runs by default"},
    {"redirects", "STREAMS", "Send output (1), errors (2) or both (3) to files; or 0:3,1:2", 'r'},
    {"tee", "STREAMS", "The same, and show them too", 't'},
    {"local-ranks-filter", "N,...", "Show only these workers' output"},
    {"duplicate-stdout-filters", "TEXT,...", "Copy the teed lines with such a text to one file"},
    {"duplicate-stderr-filters", "TEXT,...", "The same for standard error"},
    {"logs-specs", "NAME", "default, the layout of those files"},
    {"event-log-handler", "NAME", "console prints a line of JSON at each worker's end; or null"},
});

/// What to do in place of some flags of `accelerate launch`.
struct Equivalent {
  std::string_view names;  ///< Between spaces. One that ends in a hyphen is the start of several.
  std::string_view remedy;
};

constexpr auto kEquivalents = std::to_array<Equivalent>({
    {"num-processes", "use --nproc-per-node, which counts the workers of one node, not of all"},
    {"multi-gpu", "use --nproc-per-node gpu"},
    {"num-machines", "use --nnodes"},
    {"machine-rank", "use --node-rank"},
    {"main-process-ip", "use --master-addr"},
    {"main-process-port", "use --master-port"},
    {"same-network", "use --rdzv-backend static with --master-addr"},
    {"enable-cpu-affinity", "use --numa-binding node"},
    {"gpu-ids", "set CUDA_VISIBLE_DEVICES"},
    {"cpu", "set ACCELERATE_USE_CPU=true"},
    {"num-cpu-threads-per-process", "set OMP_NUM_THREADS"},
    {"mixed-precision", "set ACCELERATE_MIXED_PRECISION"},
    {"gradient-accumulation-steps", "set ACCELERATE_GRADIENT_ACCUMULATION_STEPS"},
    {"dynamo-backend", "set ACCELERATE_DYNAMO_BACKEND"},
    {"debug", "set ACCELERATE_DEBUG_MODE=true"},
    {"quiet q", "remove it: only the first failure is reported"},
    {"config-file use-deepspeed use-fsdp use-megatron-lm use-parallelism-config deepspeed- fsdp- "
     "megatron-lm- parallelism-config- fp8- dynamo- offload- zero-stage zero3- gradient-clipping "
     "tpu tpu- no-tpu-cluster vm env main-training-function downcast-bf16 aws- mpirun-hostfile",
     "it has no equivalent: make the whole `accelerate launch` line the `command` of a job file"},
});

/// Empty if the name is of none of that command's flags.
std::string_view in_place_of_accelerate(std::string_view name) {
  const auto fits = [&](std::string_view one) {
    return one.ends_with('-') ? name.starts_with(one) : name == one;
  };
  for (const Equivalent& equivalent : kEquivalents) {
    if (std::ranges::any_of(split(equivalent.names, ' '), fits)) return equivalent.remedy;
  }
  return {};
}

const Flag& find_flag(const std::string& typed) {
  const bool is_long = typed.starts_with("--");
  std::string name = typed.substr(is_long ? 2 : 1);
  std::ranges::replace(name, '_', '-');
  std::vector<const Flag*> fitting;
  std::vector<std::string> names;
  for (const Flag& flag : kFlags) {
    if (is_long ? flag.name == name : name == std::string(1, flag.letter)) return flag;
    if (is_long && flag.name.starts_with(name)) fitting.push_back(&flag);
    names.emplace_back(flag.name);
  }
  if (fitting.size() == 1) return *fitting.front();
  if (const std::string_view instead = in_place_of_accelerate(name); !instead.empty()) {
    refuse_key(typed, "this flag is Accelerate's, and gpurun launch takes torchrun's",
               std::string(instead));
  }
  const std::string nearest = schema::nearest_name(name, names);
  refuse_key(typed, fitting.empty() ? "there is no such flag" : "this fits several flags",
             nearest.empty() ? "see `gpurun launch --help`; the script's own flags follow its name"
                             : fmt::format("did you mean --{}?", nearest));
}

/// As in `-t3`, a letter's value may follow it at once.
std::string with_equals(std::string word) {
  const auto is_its = [&](const Flag& flag) {
    return flag.letter == word[1] && !flag.value.empty();
  };
  if (word.size() > 2 && word[2] != '=' && std::ranges::any_of(kFlags, is_its)) word.insert(2, "=");
  return word;
}

void read_defaults(const EnvironmentMap& environment, LaunchFlags& read) {
  for (const Flag& flag : kFlags) {
    std::string name = "PET_";
    for (const char c : flag.name) {
      name += c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    }
    const auto found = environment.find(name);
    if (found == environment.end() || found->second.empty()) continue;
    if (flag.value.empty() && found->second == "0") continue;
    read.flags[std::string(flag.name)] = found->second;
  }
}

}  // namespace

void refuse_flag(std::string_view name, std::string cause, std::string remedy) {
  refuse_key(fmt::format("--{}", name), std::move(cause), std::move(remedy));
}

int flag_number(std::string_view name, std::string_view text, int least, int most,
                std::string_view others) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc{} && end == text.end() && value >= least && value <= most) return value;
  refuse_flag(name,
              fmt::format("'{}' is not a whole number from {} to {}{}", text, least, most, others),
              "see `gpurun launch --help`");
}

std::string LaunchFlags::flag(std::string_view name, const std::string& otherwise) const {
  const auto found = flags.find(name);
  return found != flags.end() ? found->second : otherwise;
}

std::string LaunchFlags::choice(std::string_view name, const std::vector<std::string>& choices,
                                std::string_view why_no_other) const {
  if (!has(name)) return choices.front();
  if (std::ranges::count(choices, flag(name)) > 0) return flag(name);
  refuse_flag(name,
              fmt::format("gpurun launch cannot honour '{}'{}{}", flag(name),
                          why_no_other.empty() ? "" : ": ", why_no_other),
              "write " + and_list(choices, " or "));
}

std::vector<std::string_view> flag_items(std::string_view text) {
  std::vector<std::string_view> items = split(text, ',');
  std::ranges::transform(items, items.begin(), trimmed);
  return items;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

LaunchFlags read_launch_flags(const std::vector<std::string>& words,
                              const EnvironmentMap& environment) {
  LaunchFlags read;
  read_defaults(environment, read);
  auto word = words.begin();
  while (word != words.end() && word->size() > 1 && word->starts_with('-')) {
    const std::string text = with_equals(*word++);
    if (text == "--") break;
    const std::size_t equals = text.find('=');
    const std::string typed = text.substr(0, equals);
    const Flag& flag = find_flag(typed);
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
    if (flag.name == "help") continue;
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
    const std::string letter = flag.letter != 0 ? fmt::format("-{},", flag.letter) : "";
    text += fmt::format("  {:<37}{}\n", fmt::format("{}--{} {}", letter, flag.name, flag.value),
                        flag.help);
  }
  return text +
         "\nA flag may be spelled with underscores. The interpreter is $PYTHON_EXEC, or else the "
         "python in PATH.\n";
}

}  // namespace gpurun
