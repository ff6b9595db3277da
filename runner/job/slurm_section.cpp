#include "runner/job/slurm_section.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/schema/scalars.h"
#include "common/schema/section.h"

namespace gpurun {
namespace {

using namespace schema;
using namespace std::chrono_literals;
using S = SlurmSpec;

constexpr std::string_view kOneTask =
    "remove it: gpurun asks for one task on each node and starts the workers itself; "
    "`slurm.nodes`, `slurm.gpus_per_node` and `slurm.cpus_per_node` set the size";
constexpr std::string_view kOwnAnswer = "remove it: gpurun needs sbatch to answer with a job id";
/// A MIG profile is a type too, as in `1g.10gb+me`.
constexpr std::string_view kInGpuType = "abcdefghijklmnopqrstuvwxyz0123456789_-.+";

struct KnownFlag {
  std::string_view name;
  std::string_view letter;
  std::string_view key;      ///< That says the same.
  std::string_view refusal;  ///< The remedy, for a flag that would break the script.
};

constexpr auto kKnownFlags = std::to_array<KnownFlag>({
    {"--nodes", "-N", "nodes"},
    {"--gpus-per-node", "", "gpus_per_node"},
    {"--gpus", "-G", "gpus_per_node"},
    {"--cpus-per-task", "-c", "cpus_per_node"},
    {"--mem", "", "memory"},
    {"--time", "-t", "time"},
    {"--partition", "-p", "partition"},
    {"--account", "-A", "account"},
    {"--qos", "-q", "qos"},
    {"--constraint", "-C", "constraint"},
    {"--output", "-o"},
    {"--ntasks", "-n", "", kOneTask},
    {"--ntasks-per-node", "", "", kOneTask},
    {"--ntasks-per-gpu", "", "", kOneTask},
    {"--gpus-per-task", "", "", kOneTask},
    {"--array", "-a", "", "remove it: the copies would share one run folder; submit each job"},
    {"--signal", "", "", "remove it: `recovery.grace` sets how early the job is warned"},
    {"--wrap", "", "", "remove it: put shell commands in `slurm.setup`"},
    {"--wait", "-W", "", kOwnAnswer},
    {"--quiet", "-Q", "", kOwnAnswer},
    {"--test-only", "", "", "remove it: `gpurun submit --dry-run` prints the script"},
});

bool has_control(std::string_view text, std::string_view allowed = "") {
  return std::ranges::any_of(text, [&](char c) {
    const auto code = static_cast<unsigned char>(c);
    return (code < ' ' || code == 0x7F) && allowed.find(c) == std::string_view::npos;
  });
}

/// What is left to Slurm stays out of a resolved job.
template <typename T>
Type<std::optional<T>> or_slurms(const Type<T>& type) {
  return unless_empty(word_or("auto", type));
}

Type<std::string> one_line(const std::string& expects) {
  Type<std::string> type = label(expects + " on one line");
  type.doc.remedy = "write it without line breaks or other control characters";
  type.read = [](const Node& node, std::string& value, Reader& /*reader*/) {
    value = node.is_null() ? "" : node.text;
    return !node.is_list() && !node.is_map() && !has_control(value);
  };
  return unless_empty(type);
}

Type<std::int64_t> node_memory() {
  Type<std::int64_t> type = size();
  type.doc.expects = "a size of at least 1MiB";
  // To Slurm a bare number is megabytes, and here it is bytes.
  return checked(type, [](const Node&, std::int64_t bytes, Reader&) { return bytes >= 1 << 20; });
}

Type<S::Gpus> gpus_per_node_type() {
  const Type<std::int64_t> count = whole(0, 1024);
  Type<S::Gpus> typed{label("a type and a number, as in a100:4").doc,
                      [count](const Node& node, S::Gpus& value, Reader& reader) {
                        const std::size_t colon = node.text.rfind(':');
                        if (colon == 0 || colon == std::string::npos) return false;
                        value.type = node.text.substr(0, colon);
                        Node number = Node::literal(node.text.substr(colon + 1));
                        return lowercase(value.type).find_first_not_of(kInGpuType) ==
                                   std::string::npos &&
                               count.read(number, value.count, reader) && value.count > 0;
                      },
                      [](const S::Gpus& value) { return Node::string(gpus_text(value)); }};
  return either(member(&S::Gpus::count, count), typed,
                [](const S::Gpus& value) { return value.type.empty(); });
}

Type<std::string> option() {
  const auto valid = [](const Node& node) {
    const std::string name = parse_sbatch_flag(node.text).name;
    return name.starts_with('-') && !name.ends_with('-') && !has_control(node.text) &&
           lowercase(name).find_first_not_of("-abcdefghijklmnopqrstuvwxyz") == std::string::npos;
  };
  return label("a flag of sbatch", valid,
               "write each flag with its value as one item, as in --mail-type=END");
}

Type<std::string> shell_line() {
  return label("a line for bash",
               [](const Node& node) { return node.is_text() && !has_control(node.text, "\n\t"); });
}

void check_options(const S& slurm, Reader& reader) {
  for (std::size_t i = 0; i < slurm.options.size(); ++i) {
    const std::string name = parse_sbatch_flag(slurm.options[i]).name;
    const auto* known = std::ranges::find(kKnownFlags, name, &KnownFlag::name);
    if (known == kKnownFlags.end()) continue;
    const std::string item = fmt::format("options.{}", i);
    const std::string where = reader.place(reader.given(item) ? item : "options");
    if (!known->refusal.empty()) {
      reader.report(where, fmt::format("`slurm.options` cannot have {}", name),
                    std::string(known->refusal));
    } else if (!known->key.empty() && reader.given(known->key)) {
      reader.report(where, fmt::format("{} would override `slurm.{}`", name, known->key),
                    "keep one of the two");
    }
  }
}

}  // namespace

SbatchFlag parse_sbatch_flag(std::string_view option) {
  const std::size_t end =
      std::min(option.starts_with("--") ? option.find_first_of("= ") : 2, option.size());
  SbatchFlag flag{.name = std::string(option.substr(0, end))};
  std::string_view value = option.substr(end);
  if (value.starts_with('=')) value.remove_prefix(1);
  while (value.starts_with(' ')) value.remove_prefix(1);
  // As it would be copied from a batch script.
  const bool quoted = value.starts_with('"') || value.starts_with('\'');
  if (quoted && value.find(value.front(), 1) == value.size() - 1) {
    value = value.substr(1, value.size() - 2);
  }
  flag.value = value;
  const auto* known = std::ranges::find(kKnownFlags, flag.name, &KnownFlag::letter);
  if (!flag.name.empty() && known != kKnownFlags.end()) flag.name = known->name;
  return flag;
}

std::string gpus_text(const SlurmSpec::Gpus& gpus) {
  return fmt::format("{}{}{}", gpus.type, gpus.type.empty() ? "" : ":", gpus.count);
}

Type<SlurmSpec> slurm_section() {
  const std::string slurms = "Slurm's";
  return unless_empty(
      Section<S>()
          .key("nodes", &S::nodes, or_slurms(whole(1, 4096)), "How many nodes to ask for.")
          .by_default("one")
          .key("gpus_per_node", &S::gpus_per_node, or_slurms(gpus_per_node_type()),
               "GPUs on each node, or their type and number, as in `a100:4`. With any, "
               "`resources.device` defaults to `gpu`.")
          .by_default("none")
          .key("cpus_per_node", &S::cpus_per_node, or_slurms(whole(1, 4096)), "CPUs on each node.")
          .by_default(slurms)
          .key("memory", &S::memory, or_slurms(node_memory()), "Host memory on each node.")
          .by_default(slurms)
          .key("time", &S::time, or_slurms(duration(1s, std::chrono::days(365))),
               "The time limit. A run that needs longer is saved and requeued.")
          .by_default(slurms)
          .key("requeues", &S::requeues, or_slurms(whole(0, 1'000'000)),
               "How often the job may start again, however well it advances.")
          .by_default("no limit; for a `command`, `100`")
          .key("partition", &S::partition, one_line("a name"), "The partition, or a comma list.")
          .by_default(slurms)
          .key("account", &S::account, one_line("a name"), "The account to charge.")
          .by_default(slurms)
          .key("qos", &S::qos, one_line("a name"), "The quality of service.")
          .by_default(slurms)
          .key("constraint", &S::constraint, one_line("text"), "Features that the nodes must have.")
          .by_default(slurms)
          .key("options", &S::options, unless_empty(one_or_more(option())),
               "Further flags of sbatch, each with its value, as in `--mail-type=END`.")
          .by_default("none")
          .key("setup", &S::setup, unless_empty(one_or_more(shell_line())),
               "Lines that bash runs before gpurun, as in `module load cuda`.")
          .by_default("none")
          .check(check_options)
          .type("`slurm`"));
}

}  // namespace gpurun
