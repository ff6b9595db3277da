#include "runner/plan/gpu_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <span>
#include <tuple>

#include "common/core/units.h"
#include "common/text/formatting.h"

namespace gpurun {
namespace {

void append(std::vector<Notice>& notices, const std::vector<Notice>& more) {
  notices.insert(notices.end(), more.begin(), more.end());
}

Notice too_few(std::string wish, const GpuSurvey& survey) {
  return {
      .cause = "no_device",
      .message = fmt::format("resources.gpus {}, but {} {} visible", wish,
                             pluralize(survey.visible, "GPU"), survey.visible == 1 ? "is" : "are"),
      .remedy =
          "`gpurun doctor` lists the GPUs; indices count from 0, within "
          "CUDA_VISIBLE_DEVICES"};
}

/// The GPUs of a list, in its order. An entry that does not name exactly one adds to `lacks`.
std::vector<Gpu> listed_gpus(const std::vector<std::string>& entries, const GpuSurvey& survey,
                             std::vector<Notice>& lacks) {
  std::vector<Gpu> gpus;
  for (const std::string& entry : entries) {
    const auto named = [&](const Gpu& gpu) { return names_gpu(entry, gpu.index, gpu.uuid); };
    const auto matches = std::ranges::count_if(survey.gpus, named);
    if (matches == 0) {
      lacks.push_back(too_few(fmt::format("names {}, which is not there", entry), survey));
    } else if (matches > 1) {
      lacks.push_back({.cause = "no_device",
                       .message = fmt::format("{} in resources.gpus fits {} GPUs", entry, matches),
                       .remedy = "write more of the UUID"});
    } else if (std::ranges::none_of(gpus, named)) {
      gpus.push_back(*std::ranges::find_if(survey.gpus, named));
    }
  }
  return gpus;
}

/// Keeps `count` GPUs: those that the run holds, and then the first of a list, or else those with
/// the most room. Returns the labels of the others.
std::string keep(std::vector<Gpu>& gpus, std::size_t count, bool listed) {
  std::ranges::stable_sort(gpus, std::greater<>(), [&](const Gpu& gpu) {
    // In whole GiB, so that cards that are alike keep their order.
    return std::tuple(!gpu.spare, gpu.held, listed ? 0 : gpu.free_bytes >> 30);
  });
  count = std::min(count, static_cast<std::size_t>(std::ranges::count(gpus, false, &Gpu::spare)));
  std::string others = joined(std::span(gpus).subspan(count), ", ", label_of);
  gpus.resize(count);
  if (!listed) std::ranges::sort(gpus, {}, &Gpu::index);
  return others;
}

}  // namespace

ChosenGpus choose_gpus(const ResourcesSpec& resources, const GpuSurvey& survey) {
  if (!survey.obstacles.empty()) return {.fallbacks = survey.obstacles};
  const GpuChoice& asked = resources.gpus;
  const bool listed = !asked.listed.empty();
  std::vector<Notice> lacks = survey.losses;
  ChosenGpus chosen{.gpus = listed ? listed_gpus(asked.listed, survey, lacks) : survey.gpus,
                    .notices = survey.notices};

  // How many would leave nothing to wish for.
  const std::size_t absent = lacks.size() - (listed ? survey.losses.size() : 0);
  auto wanted = asked.count.value_or(static_cast<std::int64_t>(chosen.gpus.size() + absent));
  const bool by_workers = resources.workers && *resources.workers < wanted;
  if (by_workers) wanted = *resources.workers;
  if (asked.count && wanted > survey.visible) {
    lacks.push_back(too_few(fmt::format("is {}", *asked.count), survey));
  }

  for (const Gpu& gpu : chosen.gpus) {
    if (gpu.obstacle) lacks.push_back(*gpu.obstacle);
  }
  std::erase_if(chosen.gpus, std::not_fn(&Gpu::usable));
  append(std::ssize(chosen.gpus) < wanted ? chosen.fallbacks : chosen.notices, lacks);

  const std::string spare = keep(chosen.gpus, static_cast<std::size_t>(wanted), listed);
  if (!spare.empty()) {
    const char* key = by_workers ? "resources.workers" : "resources.gpus";
    chosen.notices.push_back(
        {.cause = "gpus_unused",
         .message = fmt::format("{} is {}, which leaves out {}", key, wanted, spare),
         .remedy = fmt::format("set {} to {}", key, by_workers ? "auto" : "all")});
  }
  return chosen;
}

}  // namespace gpurun
