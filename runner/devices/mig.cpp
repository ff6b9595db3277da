#include "runner/devices/mig.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/core/units.h"
#include "common/text/formatting.h"

namespace gpurun {
namespace {

bool is_instance(const Gpu& gpu) { return names_instance(gpu.uuid); }

}  // namespace

bool are_siblings(const Gpu& one, const Gpu& other) {
  return is_instance(one) && one.uuid != other.uuid && one.bus_id == other.bus_id;
}

std::vector<Gpu> siblings_among(std::span<const Gpu> gpus) {
  std::vector<Gpu> siblings;
  std::ranges::copy_if(gpus, std::back_inserter(siblings), [&](const Gpu& gpu) {
    return std::ranges::any_of(gpus, [&](const Gpu& other) { return are_siblings(gpu, other); });
  });
  return siblings;
}

std::string describe_siblings(std::span<const Gpu> siblings) {
  std::vector<std::string> indices;
  std::set<std::string> cards;
  for (const Gpu& gpu : siblings) {
    indices.push_back(std::to_string(gpu.index));
    cards.insert(gpu.bus_id);
  }
  return fmt::format("GPUs {} are MIG instances that share {}", and_list(indices),
                     pluralize(std::ssize(cards), "card"));
}

bool mixes_cards_and_instances(std::span<const Gpu> gpus) {
  return std::ranges::any_of(gpus, is_instance) && !std::ranges::all_of(gpus, is_instance);
}

}  // namespace gpurun
