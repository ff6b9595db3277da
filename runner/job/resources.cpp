#include "runner/job/resources.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "runner/job/host_keys.h"

namespace gpurun {
namespace {

using namespace schema;
using R = ResourcesSpec;

constexpr std::int64_t kMostWorkers = 1024;

bool is_uuid(std::string_view text) {
  return text.size() > 4 && (text.starts_with("GPU-") || text.starts_with("MIG-"));
}

Type<std::string> one_gpu() {
  const Type<std::int64_t> number = whole(0, kMostWorkers - 1);
  const Type<std::string> index{number.manual,
                                [number](const Node& node, std::string& text, Reader& reader) {
                                  std::int64_t value = 0;
                                  if (!number.read(node, value, reader)) return false;
                                  text = std::to_string(value);
                                  return true;
                                },
                                [](const std::string& text) { return Node::literal(text); }};
  Type<std::string> uuid = label("a UUID that starts with GPU- or MIG-");
  uuid.read = [](const Node& node, std::string& text, Reader& /*reader*/) {
    text = node.text;
    return is_uuid(text);
  };
  Type<std::string> type = either(index, uuid, std::not_fn(is_uuid));
  type.manual.remedy = "`gpurun doctor` lists each GPU's index and UUID";
  return type;
}

Type<GpuChoice> gpus() {
  return either(member(&GpuChoice::count, word_or("all", whole(1, kMostWorkers))),
                member(&GpuChoice::listed, list_of(one_gpu(), "a list of indices or UUIDs")),
                [](const GpuChoice& choice) { return choice.listed.empty(); });
}

/// `gpus()`, without the lists that name no GPU or one twice.
Type<GpuChoice> checked_gpus() {
  Type<GpuChoice> type = gpus();
  type.manual.remedy = "`gpus: 2` is two GPUs, `gpus: [2]` is GPU 2, and `device: cpu` is none";
  type.read = [read = type.read](const Node& node, GpuChoice& choice, Reader& reader) {
    const std::size_t earlier = reader.problem_count();
    if (!read(node, choice, reader) || (node.is_list() && node.items.empty())) return false;
    if (reader.problem_count() > earlier) return true;
    for (auto gpu = choice.listed.begin(); gpu != choice.listed.end(); ++gpu) {
      if (std::count(choice.listed.begin(), gpu, *gpu) != 1) continue;
      reader.report(node.where, fmt::format("`resources.gpus` names {} twice", quote(*gpu)),
                    "name each GPU once; `resources.workers` can put several workers on one");
    }
    return true;
  };
  return type;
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
           "CPU, "
           "one GPU and all GPUs for a moment, and takes the best.")
      .key("gpus", &R::gpus, checked_gpus(),
           "How many GPUs to use on each host, or which, among those that `CUDA_VISIBLE_DEVICES` "
           "shows.")
      .key("workers", workers(),
           "Processes on each host. `auto` and `per_gpu` are one for each GPU, or on the "
           "CPU one for each NUMA node. For a `command`, `auto` is one that sees all the GPUs.")
      .key("threads", &R::threads, word_or("auto", whole(1, 4096)),
           "Threads of each worker on the CPU. `auto` shares out the cores that gpurun may use.")
      .key(
          "memory", &R::memory, word_or("auto", size()),
          "A limit for each worker on its device. A batch that would pass it is computed in parts.")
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
