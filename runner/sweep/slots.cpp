#include "runner/sweep/slots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <utility>

#include "common/core/units.h"
#include "common/schema/emit.h"
#include "common/text/formatting.h"
#include "runner/plan/cpu_assignment.h"
#include "runner/plan/fallbacks.h"
#include "runner/plan/gpu_choice.h"

namespace gpurun {
namespace {

using Device = ResourcesSpec::Device;
using SlotsByHost = std::vector<std::vector<Slot>>;

std::int64_t workers_of(const Job& job) { return job.resources.workers.value_or(1); }

bool has_folds(const Job& job) { return job.sweep && job.sweep->of_folds; }

int cores_of(const Host& host) { return divide_cpus({.workers = 1}, host).threads; }

/// A GPU for each of a trial's workers, or all that the host has.
std::vector<Slot> gpu_slots(const Job& job, const std::vector<Gpu>& gpus,
                            std::vector<Notice>& notices) {
  if (job.is_command() && gpus.size() > 1 && !std::ranges::all_of(gpus, &Gpu::has_uuid)) {
    notices.push_back({.cause = "gpus_unused",
                       .message = "one trial runs at a time, since this driver has no UUIDs by "
                                  "which to show a program just its own GPU",
                       .remedy = "start a sweep for each GPU, with CUDA_VISIBLE_DEVICES"});
    return {{.gpus = gpus}};
  }
  std::vector<Slot> slots;
  const std::ptrdiff_t each = std::min<std::ptrdiff_t>(workers_of(job), std::ssize(gpus));
  auto first = gpus.begin();
  for (; each > 0 && gpus.end() - first >= each; first += each) {
    slots.push_back({.gpus = {first, first + each}});
  }
  if (first == gpus.end()) return slots;
  notices.push_back({.cause = "gpus_unused",
                     .message = fmt::format("each {} takes {} GPUs, which leaves out {}",
                                            has_folds(job) ? "fold" : "trial", each,
                                            joined(std::span(first, gpus.end()), ", ", label_of)),
                     .remedy = "set resources.workers to a divisor of the number of GPUs"});
  return slots;
}

SlotsByHost place_on_gpus(const Job& job, const Hardware& hardware, SweepPlan& plan) {
  ResourcesSpec all_trials = job.resources;
  all_trials.workers.reset();
  HostNotices fallbacks(hardware.names_hosts);
  HostNotices notices(hardware.names_hosts);
  SlotsByHost slots;
  for (const auto& [host, survey] : hardware.hosts) {
    ChosenGpus chosen = choose_gpus(all_trials, survey);
    std::ranges::stable_partition(chosen.gpus, &Gpu::held);  // Those that are free come first.
    std::vector<Slot> once = gpu_slots(job, chosen.gpus, chosen.notices);
    for (Slot& slot : once) {
      std::ranges::copy_if(survey.gpus, std::back_inserter(slot.other_gpus), [&](const Gpu& gpu) {
        return gpu.usable() && std::ranges::count(slot.gpus, gpu.uuid, &Gpu::uuid) == 0;
      });
    }
    std::vector<Slot>& own = slots.emplace_back();
    for (std::int64_t i = 0; i < job.resources.runs_per_gpu; ++i) {
      own.insert(own.end(), once.begin(), once.end());
    }
    fallbacks.add(host.name, chosen.fallbacks);
    notices.add(host.name, chosen.notices);
  }
  fallbacks.append_to(plan.fallbacks);
  notices.append_to(plan.notices);
  return slots;
}

SlotsByHost place_on_cpus(const Job& job, const Hardware& hardware, std::int64_t bytes_each) {
  SlotsByHost slots;
  for (const HostHardware& one : hardware.hosts) {
    const std::int64_t by_cores =
        cores_of(one.host) / (workers_of(job) * job.resources.threads.value_or(1));
    const std::int64_t by_memory =
        one.host.available_bytes / 10 * 9 / std::max<std::int64_t>(bytes_each, 1);
    slots.emplace_back(std::max<std::int64_t>(std::min(by_cores, by_memory), 1));
  }
  return slots;
}

/// Takes slots away until there are no more than trials: first those that others hold, and from the
/// host that has the most.
void trim(const Job& job, SlotsByHost& slots, std::int64_t trials, SweepPlan& plan) {
  std::int64_t count = 0;
  for (const std::vector<Slot>& own : slots) count += std::ssize(own);
  if (count > trials && plan.reason.empty() && has_folds(job)) {
    plan.notices.push_back(
        {.cause = "gpus_unused",
         .message = fmt::format("the GPUs could run {} folds at once, and get {}", count, trials),
         .remedy = "set more folds, or give each several GPUs with resources.workers"});
  } else if (count > trials && plan.reason.empty()) {
    plan.notices.push_back(
        {.cause = "gpus_unused",
         .message = fmt::format("the GPUs could run {} trials at once, and the sweep has {} to run",
                                count, trials),
         .remedy = "sweep more values, or give each trial several GPUs with resources.workers"});
  }
  const auto dispensability = [](const std::vector<Slot>& own) {
    return std::pair(!own.empty() && !std::ranges::all_of(own.back().gpus, &Gpu::held), own.size());
  };
  for (; count > trials; --count) {
    std::ranges::max_element(slots.rbegin(), slots.rend(), {}, dispensability)->pop_back();
  }
}

std::string describe(const Job& job, const Slot& slot, const Host& host) {
  if (slot.gpus.empty()) {
    return fmt::format("{} ({})", pluralize(slot.threads * workers_of(job), "thread"),
                       host.cpu_name);
  }
  return joined(slot.gpus, ", ", label_of);
}

}  // namespace

SweepPlan plan_slots(const Job& job, const Hardware& hardware, std::int64_t trials,
                     std::int64_t bytes_each) {
  SweepPlan plan{.notices = hardware.notices};
  SlotsByHost slots;
  if (job.resources.device != Device::cpu) slots = place_on_gpus(job, hardware, plan);
  const bool no_gpus = std::ranges::all_of(slots, &std::vector<Slot>::empty);
  refuse_gpu_fallback(job, plan.fallbacks, !no_gpus);
  if (no_gpus) {
    plan.reason = reason_for_cpu(job, hardware);
    slots = place_on_cpus(job, hardware, bytes_each);
  }
  plan.fallbacks.insert(plan.fallbacks.begin(), hardware.losses.begin(), hardware.losses.end());
  trim(job, slots, trials, plan);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Host& host = hardware.hosts[i].host;
    for (Slot& slot : slots[i]) {
      const std::int64_t share = cores_of(host) / (std::ssize(slots[i]) * workers_of(job));
      slot.host = host.name;
      slot.threads =
          static_cast<int>(job.resources.threads.value_or(std::max<std::int64_t>(share, 1)));
      slot.label = (hardware.names_hosts ? host.name + ": " : "") + describe(job, slot, host);
      plan.slots.push_back(std::move(slot));
    }
  }
  return plan;
}

std::string label_with(const Slot& slot, const std::vector<std::string>& uuids) {
  std::vector<Gpu> gpus = slot.gpus;
  gpus.insert(gpus.end(), slot.other_gpus.begin(), slot.other_gpus.end());
  std::erase_if(gpus, [&](const Gpu& gpu) { return std::ranges::count(uuids, gpu.uuid) == 0; });
  if (gpus.empty()) return slot.label;
  return slot.label.substr(0, slot.label.find(label_of(slot.gpus.front()))) +
         joined(gpus, ", ", label_of);
}

Slot without_gpus(Slot slot) {
  slot.gpus.clear();
  slot.other_gpus.clear();
  slot.label = "the CPU of " + slot.host;
  return slot;
}

std::vector<std::string> settings_for(const Job& job, const Slot& slot) {
  std::vector<std::string> settings = {fmt::format("resources.threads={}", slot.threads)};
  if (!job.resources.hosts.empty()) {
    settings.push_back(fmt::format("resources.hosts=[{}]", schema::quote(slot.host)));
  }
  if (slot.gpus.empty()) {
    settings.emplace_back("resources.device=cpu");
    // A command's `auto` is one already, and a number would give it a rank.
    if (!job.is_command()) settings.push_back(fmt::format("resources.workers={}", workers_of(job)));
    return settings;
  }
  // A trial that its GPU cannot run goes back to the queue, and does not take the others' cores.
  settings.emplace_back("resources.device=gpu");
  settings.push_back(fmt::format("resources.gpus=[{}]", joined(slot.gpus, ", ", entry_for)));
  return settings;
}

}  // namespace gpurun
