#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "common/core/subnet.h"
#include "common/schema/emit.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/schema/type.h"
#include "runner/job/job_text.h"
#include "runner/job/sections.h"

namespace gpurun {
namespace {

using namespace schema;
using R = ResourcesSpec;
using Hosts = std::vector<std::string>;

constexpr std::int64_t kMostWorkers = 1024;
constexpr std::chrono::days kLongestQueue{365};
constexpr const char* kHostRemedy =
    "write NAME, USER@NAME or ssh://USER@NAME:PORT; `resources.workers` and `resources.gpus` say "
    "how much of each host to use";

bool consists_of(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || marks.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// ssh would take a leading dash for an option. One colon is mpirun's way to count slots.
bool is_host(std::string_view text) {
  constexpr std::string_view kScheme = "ssh://";
  const bool uri = text.starts_with(kScheme);
  if (uri) text.remove_prefix(kScheme.size());
  return consists_of(text, "._-@:") && !text.starts_with('-') && !text.ends_with('@') &&
         text.find("@-") == std::string_view::npos && (uri || std::ranges::count(text, ':') != 1);
}

void report_repeats(const std::vector<std::string>& names, const Node& list, const char* remedy,
                    Reader& reader) {
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::count(names.begin(), name, *name) != 1) continue;
    reader.report(list.where, fmt::format("`{}` names {} twice", reader.key(), quote(*name)),
                  remedy);
  }
}

Type<Hosts> host_list() {
  const auto valid = [](const Node& node) { return is_host(node.text); };
  Type<Hosts> type = list_of(label("a host", valid, kHostRemedy), "a list of hosts");
  type.read = [read = type.read](const Node& node, Hosts& hosts, Reader& reader) {
    if (!read(node, hosts, reader) || hosts.empty()) return false;
    report_repeats(hosts, node,
                   "name each host once; `resources.workers` puts several workers on it", reader);
    return true;
  };
  return type;
}

/// Schedulers and MPI write a host once for each slot, or follow it with ":4" or " slots=4".
Hosts read_hostfile(const std::filesystem::path& file, Reader& reader) {
  Hosts hosts;
  std::istringstream lines(read_job_text(file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::string name;
    std::istringstream words(line.substr(0, line.find('#')));
    if (!(words >> name)) continue;
    if (!name.starts_with("ssh://") && std::ranges::count(name, ':') == 1) {
      name.erase(name.find(':'));
    }
    const std::string where = fmt::format("{}:{}", file.string(), number);
    if (!is_host(name)) reader.report(where, quote(name) + " is not a host", kHostRemedy);
    if (std::string word; words >> word && !word.starts_with("slots") && !word.starts_with("max")) {
      reader.report(where, fmt::format("{} follows the host {}", quote(word), quote(name)),
                    "put each host on a line of its own");
    }
    if (std::ranges::count(hosts, name) == 0) hosts.push_back(std::move(name));
  }
  return hosts;
}

Type<Hosts> hostfile() {
  const Type<std::filesystem::path> file_type = path();
  TypeDoc doc = file_type.doc;
  doc.expects = "a hostfile";
  return {doc,
          [read = file_type.read](const Node& node, Hosts& hosts, Reader& reader) {
            const std::size_t earlier = reader.problem_count();
            std::filesystem::path file;
            if (!read(node, file, reader)) return false;
            if (reader.problem_count() > earlier) return true;
            std::error_code ignored;
            if (!std::filesystem::is_regular_file(file, ignored)) {
              reader.report(node.where, "there is no hostfile " + file.string(),
                            "to name hosts, write a list, as in [n1, n2]");
              return true;
            }
            try {
              hosts = read_hostfile(file, reader);
            } catch (const Error& error) {
              reader.report(error.diagnoses().front());
              return true;
            }
            if (hosts.empty()) {
              reader.report(node.where, file.string() + " names no host", "put one on each line");
            }
            return true;
          },
          [](const Hosts& /*hosts*/) { return Node{}; }};
}

/// `resources.hosts`. A hostfile is read at once, so a resolved job has the list.
Type<Hosts> hosts_type() {
  const Type<Hosts> given = either(host_list(), hostfile(), [](const Hosts&) { return true; });
  return either(keyword<Hosts>("auto"), given, [](const Hosts& hosts) { return hosts.empty(); });
}

/// `resources.network`
Type<std::optional<std::string>> network_type() {
  const auto valid = [](const Node& node) {
    const std::string& text = node.text;
    return parse_subnet(text).has_value() ||
           (consists_of(text, "._-:") && text.size() < IFNAMSIZ && !parse_address(text));
  };
  return word_or("auto",
                 label("an interface or a subnet", valid,
                       "write a name that `ip address` shows, such as eth0, or as in 10.0.0.0/24"));
}

bool is_uuid(std::string_view text) {
  return text.size() > 4 && (text.starts_with("GPU-") || text.starts_with("MIG-"));
}

Type<std::string> one_gpu() {
  const Type<std::int64_t> number = whole(0, kMostWorkers - 1);
  const Type<std::string> index{number.doc,
                                [number](const Node& node, std::string& text, Reader& reader) {
                                  std::int64_t value = 0;
                                  if (!number.read(node, value, reader)) return false;
                                  text = std::to_string(value);
                                  return true;
                                },
                                [](const std::string& text) { return Node::literal(text); }};
  const auto uuid = label("a UUID that starts with GPU- or MIG-",
                          [](const Node& node) { return is_uuid(node.text); });
  Type<std::string> type = either(index, uuid, std::not_fn(is_uuid));
  type.doc.remedy = "`gpurun doctor` lists each GPU's index and UUID";
  return type;
}

Type<GpuChoice> gpus() {
  Type<GpuChoice> type =
      either(member(&GpuChoice::count, word_or("all", whole(1, kMostWorkers))),
             member(&GpuChoice::listed, list_of(one_gpu(), "a list of indices or UUIDs")),
             [](const GpuChoice& choice) { return choice.listed.empty(); });
  type.doc.remedy = "`gpus: 2` is two GPUs, `gpus: [2]` is GPU 2, and `device: cpu` is none";
  return checked(type, [](const Node& node, const GpuChoice& choice, Reader& reader) {
    report_repeats(choice.listed, node,
                   "name each GPU once; `resources.workers` can put several workers on one",
                   reader);
    return !node.is_list() || !node.items.empty();
  });
}

Type<R> workers() {
  return either(member(&R::per_gpu, choice<bool>({{"per_gpu", true}})),
                member(&R::workers, word_or("auto", whole(1, kMostWorkers))),
                [](const R& resources) { return resources.per_gpu; });
}

}  // namespace

Type<ResourcesSpec> resources_section() {
  return Section<R>()
      .key("device", &R::device,
           choice<R::Device>({{"auto", R::Device::automatic},
                              {"gpu", R::Device::gpu},
                              {"cpu", R::Device::cpu},
                              {"fastest", R::Device::fastest}}),
           "Where to train. `auto` takes every healthy GPU, else fewer, else the CPU, and explains "
           "each step down; `gpu` takes what `gpus` asks for, or exits with 3; `fastest` times the "
           "CPU, one GPU and all GPUs for a moment, and takes the best.")
      .key("gpus", &R::gpus, gpus(),
           "How many GPUs to use on each host, or which, among those that `CUDA_VISIBLE_DEVICES` "
           "shows.")
      .key("wait", &R::wait, word_or("forever", duration(std::chrono::seconds(0), kLongestQueue)),
           "How long to wait for GPUs that others hold. After it, `device: auto` steps down, and "
           "`gpu` exits with 3.")
      .key("runs_per_gpu", &R::runs_per_gpu, whole(1, R::kMostRunsPerGpu),
           "So many runs that say the same may share a GPU, each with its part of the memory.")
      .key("workers", workers(),
           "Processes on each host. `auto` and `per_gpu` are one for each GPU, or on the "
           "CPU one for each NUMA node. For a `command`, `auto` is one that sees all the GPUs.")
      .key("threads", &R::threads, word_or("auto", whole(1, 4096)),
           "Threads of each worker on the CPU. `auto` shares out the cores that gpurun may use.")
      .key(
          "memory", &R::memory, word_or("auto", size()),
          "A limit for each worker on its device. A batch that would pass it is computed in parts.")
      .key("shard", &R::shard,
           word_or("auto", choice<Sharding>({{"none", Sharding::none},
                                             {"optimizer", Sharding::optimizer},
                                             {"gradients", Sharding::gradients}})),
           "Each worker keeps only its share of the optimiser's state, or of the gradients too. "
           "`auto` does so where the model or the batch would not fit otherwise.")
      .key("recompute", &R::recompute, word_or("auto", boolean()),
           "Compute activations again in the backward pass. `auto` does so where one row would not "
           "fit otherwise.")
      .key("hosts", &R::hosts, hosts_type(),
           "The hosts to train on, reached by ssh. `auto` is this host. A Slurm allocation takes "
           "the place of either.")
      .key("network", &R::network, network_type(), "The network that workers use between hosts.")
      .key("balance", &R::balance,
           choice<R::Balance>({{"auto", R::Balance::automatic},
                               {"even", R::Balance::even},
                               {"measured", R::Balance::measured}}),
           "How a batch is divided among the workers: evenly, or by their speed in a short trial. "
           "`auto` measures only where their devices differ.")
      .key("autotune", &R::autotune, boolean(),
           "Time the GPU libraries' algorithms before the first step, and take the fastest. With "
           "`false`, a run gives the same bytes on any host with the same GPUs and libraries.")
      .type("`resources`");
}

}  // namespace gpurun
