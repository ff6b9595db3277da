#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "runner/sweep/slots.h"
#include "runner/sweep/trial_queue.h"
#include "runner/sweep/trial_results.h"

namespace gpurun {
namespace {

using Words = std::vector<std::string>;
using Device = ResourcesSpec::Device;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

/// A letter to a card: 'h' is healthy, 'x' is faulty.
HostHardware host_of(const std::string& name, int cores, std::string_view cards) {
  NumaNode node{.cpus = std::vector<int>(static_cast<std::size_t>(cores)), .cores = cores};
  std::iota(node.cpus.begin(), node.cpus.end(), 0);
  HostHardware one{
      .host = {.name = name, .cpu_name = "Chip", .nodes = {node}, .available_bytes = 10 * kGiB},
      .survey = {.visible = static_cast<int>(cards.size())}};
  for (const char card : cards) {
    const auto index = static_cast<int>(one.survey.gpus.size());
    Gpu& gpu =
        one.survey.gpus.emplace_back(Gpu{.index = index, .uuid = "GPU-a" + std::to_string(index)});
    if (card == 'x') gpu.obstacle = Notice{.cause = "device_fault", .message = "it is broken"};
  }
  return one;
}

/// Each slot as its host, its GPUs' indices and, after a slash, its threads.
Words slots_of(const SweepPlan& plan) {
  Words slots;
  for (const Slot& slot : plan.slots) {
    std::string& text = slots.emplace_back(slot.host);
    for (const Gpu& gpu : slot.gpus) text += std::to_string(gpu.index);
    text += "/" + std::to_string(slot.threads);
  }
  return slots;
}

TEST(Slots, DivideTheDevicesWithoutOverlap) {
  const struct {
    std::vector<HostHardware> hosts;
    ResourcesSpec asked;
    std::int64_t trials;
    std::int64_t bytes_each;
    Words slots;
  } cases[] = {
      {{host_of("a", 8, "hhhh")}, {}, 6, 0, {"a0/2", "a1/2", "a2/2", "a3/2"}},
      {{host_of("a", 8, "hxhh")}, {}, 2, 0, {"a0/4", "a2/4"}},
      {{host_of("a", 8, "hhhh")}, {.gpus = {.listed = {"3", "1"}}}, 6, 0, {"a3/4", "a1/4"}},
      {{host_of("a", 8, "hhhhh")}, {.workers = 2}, 6, 0, {"a01/2", "a23/2"}},
      {{host_of("a", 2, "hh"), host_of("b", 2, "hh")}, {}, 3, 0, {"a0/1", "a1/1", "b0/2"}},
      {{host_of("a", 2, "x"), host_of("b", 2, "h")}, {}, 3, 0, {"b0/2"}},
      {{host_of("a", 2, "x")}, {}, 6, 0, {"a/1", "a/1"}},
      {{host_of("a", 8, "h")}, {.device = Device::cpu}, 3, 0, {"a/2", "a/2", "a/2"}},
      {{host_of("a", 8, "")}, {.threads = 3}, 6, 0, {"a/3", "a/3"}},
      {{host_of("a", 8, "")}, {}, 6, 4 * kGiB, {"a/4", "a/4"}},
      {{host_of("a", 1, "")}, {.workers = 2}, 6, 20 * kGiB, {"a/1"}},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(
        slots_of(plan_slots({.resources = c.asked}, {.hosts = c.hosts}, c.trials, c.bytes_each)),
        c.slots);
  }
}

TEST(Slots, AJobThatInsistsOnItsGpusGetsThemAllOrNone) {
  const Job job{.resources = {.device = Device::gpu}};
  EXPECT_THROW(std::ignore = plan_slots(job, {.hosts = {host_of("a", 2, "hx")}}, 2, 0), Error);
  EXPECT_EQ(plan_slots({}, {.hosts = {host_of("a", 2, "hx")}}, 2, 0).fallbacks.size(), 1);
}

TEST(Slots, NameTheGpusThatTheyLeaveOut) {
  Hardware hardware{.hosts = {host_of("a", 4, "hhh")}};
  const SweepPlan pairs = plan_slots({.resources = {.workers = 2}}, hardware, 6, 0);
  EXPECT_NE(pairs.notices.at(0).message.find("leaves out GPU 2"), std::string::npos);

  for (Gpu& gpu : hardware.hosts[0].survey.gpus) gpu.uuid = "";
  EXPECT_EQ(plan_slots({}, hardware, 6, 0).slots.size(), 3);
  const SweepPlan unmasked = plan_slots({.command = {.words = {"train"}}}, hardware, 6, 0);
  EXPECT_EQ(slots_of(unmasked), Words{"a012/4"});
  EXPECT_EQ(unmasked.notices.size(), 1);
}

TEST(TrialQueue, RunsEachTrialOnceWhicheverSlotsAreBroken) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::size_t slots = 1 + random() % 4;
    const unsigned broken = random() % (1U << slots);
    const bool cpu_last = random() % 2 == 0;
    const bool hopeless = broken + 1 == 1U << slots;
    TrialQueue queue(slots, cpu_last);
    std::vector<int> runs(1 + random() % 9);
    for (std::size_t trial = 0; trial < runs.size(); ++trial) queue.add(trial);
    for (int look = 0; look < 500; ++look) {
      const std::size_t slot = random() % slots;
      const auto turn = queue.take(slot);
      if (!turn) continue;
      if (turn->on_cpu || (broken >> slot & 1U) == 0) {
        EXPECT_EQ(turn->on_cpu, hopeless);
        ++runs[turn->trial];
      } else if (!queue.put_back(*turn, slot)) {
        runs[turn->trial] = -1;
      }
    }
    EXPECT_EQ(runs, std::vector<int>(runs.size(), hopeless && !cpu_last ? -1 : 1));
  }
}

TEST(Ranking, OrdersFinishedTrialsByAScoreThatTheyShare) {
  const auto trial = [](const char* status, const char* split, double loss, double accuracy) {
    return TrialRecord{
        .status = status, .split = split, .scores = {{"loss", loss}, {"accuracy", accuracy}}};
  };
  SweepRecord record{.trials = {trial("finished", "validation", 0.5, 0.9),
                                trial("finished", "validation", 0.4, 0.8),
                                trial("stopped", "validation", 0.1, 1),
                                trial("finished", "train", 0.1, 1)}};
  const auto ranks = [&] {
    std::string text;
    for (const TrialRecord& one : record.trials) text += std::to_string(one.rank);
    return text;
  };
  rank_trials(record, true);
  EXPECT_EQ(ranks(), "2100");
  rank_trials(record, false);
  EXPECT_EQ(ranks(), "1200");
  EXPECT_EQ(record.ranked_by, "accuracy");
  record.trials[0].scores.pop_back();
  rank_trials(record, false);
  EXPECT_EQ(ranks(), "0000");
}

}  // namespace
}  // namespace gpurun
