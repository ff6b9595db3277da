#include <algorithm>

#include "common/core/units.h"
#include "runner/launch/trainer_launch.h"
#include "runner/plan/gpu_choice.h"
#include "runner/plan/plan.h"
#include "runner/report/device_tables.h"
#include "runner/report/gpu_usage.h"
#include "runner/supervise/failed_gpus.h"
#include "runner/supervise/next_fallback.h"
#include "tests/runner/plan/small_job.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20;
constexpr std::int64_t kGiB = std::int64_t{1} << 30;

/// A letter to a card: 'h' is healthy, 'x' is faulty, 'o' is old and has less room.
GpuSurvey survey_of(std::string_view cards) {
  GpuSurvey survey{.driver_cuda = 13000,
                   .visible = static_cast<int>(cards.size()),
                   .nccl = {.path = "libnccl.so.2"}};
  for (const char card : cards) {
    const auto index = static_cast<int>(survey.gpus.size());
    Gpu gpu{.index = index,
            .uuid = "GPU-a" + std::to_string(index),
            .name = "Card",
            .capability = card == 'o' ? 61 : 90,
            .total_bytes = 80 * kGiB,
            .free_bytes = (card == 'o' ? 8 : 79) * kGiB,
            .cpus = {index},
            .cublas = {.path = "libcublasLt.so.13"},
            .cudnn = {.path = "libcudnn.so.9"}};
    if (card == 'x') gpu.obstacle = Notice{.cause = "device_fault", .message = "it is broken"};
    survey.gpus.push_back(gpu);
  }
  return survey;
}

std::string indices_of(const std::vector<Gpu>& gpus) {
  std::string indices;
  for (const Gpu& gpu : gpus) indices += std::to_string(gpu.index);
  return indices;
}

TEST(GpuChoice, StepsDownOnlyWhereSomethingAskedForIsMissing) {
  const struct {
    const char* cards;
    ResourcesSpec asked;
    const char* chosen;
    Words fallbacks;
    Words notices;
  } cases[] = {
      {"hhhh", {}, "0123", {}, {}},
      {"hhxh", {}, "013", {"device_fault"}, {}},
      {"xx", {}, "", {"device_fault", "device_fault"}, {}},
      {"hh", {.gpus = {.count = 1}}, "0", {}, {"gpus_unused"}},
      {"ohxh", {.gpus = {.count = 2}}, "13", {}, {"device_fault", "gpus_unused"}},
      {"hx", {.gpus = {.count = 2}}, "0", {"device_fault"}, {}},
      {"hh", {.gpus = {.count = 3}}, "01", {"no_device"}, {}},
      {"hhxh", {.gpus = {.listed = {"3", "GPU-a0"}}}, "30", {}, {}},
      {"hh", {.gpus = {.listed = {"1", "GPU-a1"}}}, "1", {}, {}},
      {"hx", {.gpus = {.listed = {"1"}}}, "", {"device_fault"}, {}},
      {"hh", {.gpus = {.listed = {"1", "2"}}}, "1", {"no_device"}, {}},
      {"hh", {.gpus = {.listed = {"GPU-a"}}}, "", {"no_device"}, {}},
      {"xhhh", {.workers = 2}, "12", {}, {"device_fault", "gpus_unused"}},
      {"hh", {.workers = 5}, "01", {}, {}},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(&c - cases);
    const ChosenGpus chosen = choose_gpus(c.asked, survey_of(c.cards));
    EXPECT_EQ(indices_of(chosen.gpus), c.chosen);
    EXPECT_EQ(causes_of(chosen.fallbacks), c.fallbacks);
    EXPECT_EQ(causes_of(chosen.notices), c.notices);
  }
}

TEST(GpuChoice, AGpuThatIsHiddenByMistakeIsMissedUnlessOthersWereNamed) {
  GpuSurvey survey = survey_of("hh");
  survey.losses = {{.cause = "hidden"}};
  EXPECT_EQ(causes_of(choose_gpus({}, survey).fallbacks), Words{"hidden"});
  EXPECT_TRUE(choose_gpus({.gpus = {.listed = {"0"}}}, survey).fallbacks.empty());
}

class GpuPlanning : public SmallJob {
 protected:
  GpuPlanning() { hardware.hosts = {{host, survey_of("hhhh")}}; }

  /// NAME=VALUE, or NAME?=VALUE where the user's own value takes precedence.
  std::string launch_of(const Words& sets = {}) {
    const HostLaunch launch =
        launch_commands(plan_with(sets), {.sites = {{.gpurun = "/gpurun"}}}).front();
    const ProcessSpec first = launch.first.value_or(ProcessSpec{});
    std::string text;
    for (const EnvVariable& variable :
         (launch.trainers.empty() ? first : launch.trainers.back()).environment) {
      text += variable.name + (variable.is_default ? "?=" : "=") + variable.value + ' ';
    }
    return text;
  }

  Host host{.nodes = {{.cpus = {0, 1, 2, 3}, .cores = 4}}, .available_bytes = 16 * kGiB};
};

TEST_F(GpuPlanning, TheKeysAreWrittenAsTheyAreRead) {
  for (const char* set :
       {"resources.gpus=all", "resources.gpus=2", "resources.gpus=[2]",
        "resources.gpus=[GPU-a1, 0]", "resources.workers=per_gpu", "resources.device=gpu"}) {
    const Job job = load_job(folder.path() / "job.yaml", {set});
    folder.write("again.yaml", write_job(job));
    EXPECT_EQ(load_job(folder.path() / "again.yaml").resources, job.resources) << set;
  }
  for (const char* set : {"resources.gpus=0", "resources.gpus=[]", "resources.gpus=[1, 1]",
                          "resources.gpus=[-1]", "resources.gpus=[h100]", "resources.gpus=0,1"}) {
    EXPECT_TRUE(contains(refusal_of({set}, Fault::invalid_job), "resources.gpus")) << set;
  }
}

TEST_F(GpuPlanning, EachGpuGetsAWorkerOnTheCpusNearIt) {
  for (const Plan& plan : {plan_with(), plan_with({"resources.workers=per_gpu"})}) {
    ASSERT_EQ(plan.workers.size(), 4U);
    EXPECT_EQ(plan.communicator(), "nccl");
    EXPECT_TRUE(plan.fallbacks.empty() && plan.notices.empty());
    const WorkerRole& role = plan.workers[2].role;
    EXPECT_EQ(role.cpus, std::vector{2});
    EXPECT_EQ(role.micro_batch, 25);
    EXPECT_EQ(role.gpu.value().uuid, "GPU-a2");
    EXPECT_EQ(role.gpu.value().cudnn, "");
    EXPECT_TRUE(role.gpu.value().resident);
  }
}

TEST_F(GpuPlanning, OnlyLibrariesThatTheJobWouldUseAreMissed) {
  hardware.hosts[0].survey.nccl = {};
  hardware.hosts[0].survey.library_notices = {{"cublas", {"GPU-a3"}, {.cause = "cublas"}},
                                              {"cudnn", {"GPU-a0"}, {.cause = "cudnn"}},
                                              {"nccl", {"GPU-a0"}, {.cause = "nccl"}}};
  const struct {
    Words sets;
    Words missed;
    const char* communicator;
  } cases[] = {
      {{"resources.device=gpu"}, {"cublas", "nccl"}, "shared_memory"},
      {{"resources.gpus=1"}, {}, "none"},
      {{"resources.gpus=1", "resources.workers=2"}, {}, "shared_memory"},
      {{"resources.gpus=1", "model.layers=[conv1d: {filters: 2, kernel: 1}, flatten]"},
       {"cudnn"},
       "none"},
  };
  for (const auto& c : cases) {
    const Plan plan = plan_with(c.sets);
    EXPECT_EQ(causes_of(plan.fallbacks), c.missed) << &c - cases;
    EXPECT_EQ(plan.communicator(), c.communicator) << &c - cases;
  }
}

TEST_F(GpuPlanning, DeviceGpuGetsWhatItAsksForOrNothing) {
  hardware.hosts[0].survey = survey_of("hxh");
  EXPECT_TRUE(contains(refusal_of({"resources.device=gpu"}), "it is broken"));
  EXPECT_EQ(plan_with({"resources.device=gpu", "resources.gpus=2"}).workers.size(), 2U);
}

TEST_F(GpuPlanning, WorkersThatShareAGpuDivideItsMemoryAndAvoidNccl) {
  hardware.hosts[0].survey = survey_of("hh");
  const Plan plan = plan_with({"resources.workers=3"});
  EXPECT_EQ(plan.communicator(), "shared_memory");
  EXPECT_EQ(plan.workers.at(2).role.gpu.value().uuid, "GPU-a0");
  EXPECT_EQ(causes_of(plan.notices), Words{"gpus_shared"});
  EXPECT_FALSE(contains(launch_of({"resources.workers=3"}), "NCCL"));

  hardware.share_over_nccl = true;
  const std::string launch = launch_of({"resources.workers=3"});
  for (const char* part :
       {"NCCL_HOSTID=rank2 ", "NCCL_NET=Socket", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1"}) {
    EXPECT_TRUE(contains(launch, part));
  }

  hardware = {.hosts = {{host, survey_of("h")}}};
  hardware.hosts[0].survey.gpus[0].free_bytes = 700 * kMiB;
  EXPECT_EQ(plan_with().workers[0].device, "gpu");
  EXPECT_EQ(plan_with({"resources.workers=2"}).workers[0].device, "cpu");
}

TEST_F(GpuPlanning, AGpuWithoutRoomIsAStepDown) {
  const std::int64_t least =
      plan_with({"resources.gpus=1", "train.micro_batch=1"}).workers[0].planned_bytes;
  hardware.hosts[0].survey.gpus[1].free_bytes = 100 * kMiB;
  hardware.hosts[0].survey.gpus[2].free_bytes = hardware.hosts[0].survey.gpus[2].total_bytes =
      100 * kMiB;
  const Plan plan = plan_with();
  EXPECT_EQ(indices_of(plan.gpus()), "03");
  EXPECT_EQ(plan.workers[0].share, 50);
  ASSERT_EQ(causes_of(plan.fallbacks), (Words{"device_busy", "out_of_memory"}));
  EXPECT_TRUE(contains(plan.fallbacks[0].message,
                       format_bytes(100 * kMiB) + " of " + format_bytes(80 * kGiB)));
  EXPECT_TRUE(contains(plan.fallbacks[0].message, "needs 4."));
  EXPECT_TRUE(contains(refusal_of({"resources.memory=1M"}), "raise resources.memory"));
  EXPECT_LT(plan_with({"resources.memory=8M"}).workers[0].planned_bytes, least);
}

TEST_F(GpuPlanning, Tf32NeedsEveryChosenGpuToHaveIt) {
  hardware.hosts[0].survey = survey_of("ho");
  const struct {
    Words sets;
    Precision precision;
    bool announced;
  } cases[] = {
      {{}, Precision::fp32, false},
      {{"resources.gpus=[0]"}, Precision::tf32, false},
      {{"resources.gpus=[0]", "train.precision=fp32"}, Precision::fp32, false},
      {{"train.precision=tf32"}, Precision::fp32, true},
      {{"resources.device=cpu"}, Precision::fp32, false},
      {{"resources.device=cpu", "train.precision=tf32"}, Precision::fp32, true},
  };
  for (const auto& c : cases) {
    const Plan plan = plan_with(c.sets);
    EXPECT_EQ(plan.precision, c.precision) << &c - cases;
    EXPECT_EQ(causes_of(plan.notices), c.announced ? Words{"tf32_unavailable"} : Words{});
  }
}

TEST_F(GpuPlanning, Bf16NeedsEveryChosenGpuAndIsPlannedForInMemory) {
  hardware.hosts[0].survey = survey_of("ho");
  const auto plan_in = [&](const char* precision, const char* devices) {
    return plan_with({std::string("train.precision=") + precision, devices});
  };
  const Plan half = plan_in("bf16", "resources.gpus=[0]");
  EXPECT_EQ(half.precision, Precision::bf16);
  EXPECT_EQ(causes_of(half.notices), Words{});
  EXPECT_NE(half.workers[0].planned_bytes,
            plan_in("fp32", "resources.gpus=[0]").workers[0].planned_bytes);
  for (const char* devices : {"resources.gpus=all", "resources.device=cpu"}) {
    const Plan plan = plan_in("bf16", devices);
    EXPECT_EQ(plan.precision, Precision::fp32);
    EXPECT_EQ(causes_of(plan.notices), Words{"bf16_unavailable"});
    EXPECT_EQ(plan.workers[0].planned_bytes, plan_in("fp32", devices).workers[0].planned_bytes);
  }
}

TEST_F(GpuPlanning, ACpuThatHasBf16TakesItOnlyWhenAsked) {
  hardware.hosts[0].host.multiplies_bf16 = true;
  const Plan asked = plan_with({"train.precision=bf16", "resources.device=cpu"});
  EXPECT_EQ(asked.precision, Precision::bf16);
  EXPECT_EQ(causes_of(asked.notices), Words{});
  EXPECT_EQ(plan_with({"resources.device=cpu"}).precision, Precision::fp32);
  const Plan other = plan_with({"train.precision=tf32", "resources.device=cpu"});
  EXPECT_EQ(other.precision, Precision::fp32);
  EXPECT_EQ(causes_of(other.notices), Words{"tf32_unavailable"});
}

TEST_F(GpuPlanning, ADriverWithoutGraphsIsNotAskedForThem) {
  const auto has_graphs = [](const Plan& plan) {
    return plan.workers[0].role.gpu.value_or(GpuRole{}).graphs;
  };
  hardware.hosts[0].survey.driver_cuda = 11040;
  EXPECT_TRUE(has_graphs(plan_with()));
  hardware.hosts[0].survey.driver_cuda = 11030;
  const Plan plan = plan_with({"resources.device=gpu"});
  EXPECT_FALSE(has_graphs(plan));
  EXPECT_EQ(causes_of(plan.fallbacks), Words{"graphs_unavailable"});
  EXPECT_FALSE(contains(describe_workers(plan), "GPURUN_CUDA_GRAPHS"));
  hardware.graphs = false;
  EXPECT_EQ(causes_of(plan_with().fallbacks), Words{});
}

TEST_F(GpuPlanning, RanksSeeAllOfTheJobsGpusAndStayOnLoopback) {
  const std::string launch = launch_of({"resources.gpus=[3, 1]"});
  EXPECT_TRUE(contains(launch, "CUDA_VISIBLE_DEVICES=GPU-a3,GPU-a1 "));
  EXPECT_TRUE(contains(launch, "NCCL_RAS_ENABLE?=0 NCCL_SOCKET_IFNAME==lo "));
  EXPECT_FALSE(contains(launch, "NCCL_P2P_DISABLE"));
  EXPECT_FALSE(contains(launch_of(), "CUDA_VISIBLE_DEVICES"));
}

AttemptResult failed(Fault fault, Stage stage, bool killed = false) {
  return {.failure = {{.fault = fault, .where = "rank 2", .cause = "it went wrong"}},
          .culprit = {{.rank = 2, .stage = stage, .killed = killed}}};
}

TEST_F(GpuPlanning, AFailureBeforeTheFirstStepGivesUpWhatIsToBlame) {
  AttemptResult late = failed(Fault::device_fault, Stage::preparing);
  late.trained = true;
  const struct {
    AttemptResult ending;
    const char* cause;  // Empty if the run ends.
    const char* gpus;
  } cases[] = {
      {failed(Fault::collective_failed, Stage::connecting), "collective_failed", "0123"},
      {failed(Fault::collective_failed, Stage::preparing), "collective_failed", "0123"},
      {failed(Fault::peer_lost, Stage::connecting), "collective_failed", "0123"},
      {failed(Fault::device_fault, Stage::connecting), "device_fault", "013"},
      {failed(Fault::peer_lost, Stage::preparing), "device_fault", "013"},
      {failed(Fault::missing_resource, Stage::preparing), "out_of_memory", "013"},
      {failed(Fault::peer_lost, Stage::preparing, true), "", ""},
      {failed(Fault::missing_resource, Stage::joining), "", ""},
      {failed(Fault::invalid_data, Stage::preparing), "", ""},
      {late, "", ""},
  };
  const Hardware whole = hardware;
  const Plan first = plan_with();
  for (const auto& c : cases) {
    SCOPED_TRACE(&c - cases);
    const std::optional<Hardware> left = next_fallback(whole, first, c.ending);
    ASSERT_EQ(left.has_value(), *c.cause != 0);
    if (!left) continue;
    hardware = *left;
    const Plan plan = plan_with();
    EXPECT_EQ(indices_of(plan.gpus()), c.gpus);
    ASSERT_EQ(causes_of(plan.fallbacks), Words{c.cause});
    EXPECT_TRUE(contains(describe_devices(plan), "it went wrong"));
  }
  EXPECT_EQ(name_devices(first, late).front().where, "rank 2 on GPU 2 (Card, GPU-a2)");
}

TEST_F(GpuPlanning, TheRungsEndAtHostMemory) {
  const AttemptResult ending = failed(Fault::collective_failed, Stage::connecting);
  Words rungs;
  while (const std::optional<Hardware> left = next_fallback(hardware, plan_with(), ending)) {
    hardware = *left;
    const std::string launch = launch_of();
    rungs.push_back(std::string(plan_with().communicator()) +
                    (contains(launch, "NCCL_P2P_DISABLE=1") ? " -p2p" : "") +
                    (contains(launch, "NCCL_SHM_DISABLE=1") ? " -shm" : ""));
    ASSERT_LE(rungs.size(), 3U);
  }
  EXPECT_EQ(rungs, (Words{"nccl -p2p", "nccl -p2p -shm", "shared_memory"}));
}

TEST_F(GpuPlanning, SamplesAddUpForTheProgressLineAndTheSummary) {
  const Plan plan = plan_with({"resources.gpus=2"});
  GpuUsages records;
  EXPECT_EQ(describe_samples(plan, records), "");
  GpuUsage& record = records["GPU-a1"];
  record.add({.use = 0, .used_bytes = 3 * kGiB}, false);
  record.add({.use = 80}, true);
  EXPECT_FALSE(record.check_throttling(plan.gpus()[1]));
  record.add({.use = 90, .used_bytes = 2 * kGiB, .temperature = 88, .throttles = {"heat"}}, true);
  EXPECT_EQ(describe_samples(plan, records), "GPU -, 90% 2.0 GiB throttled");
  EXPECT_EQ(record.mean_use(), 85);
  EXPECT_EQ(record.most_used_bytes(), 3 * kGiB);
  EXPECT_EQ(record.check_throttling(plan.gpus()[1]).value().message,
            "GPU 1 (Card) was throttled (heat) in 1 of 3 samples, at up to 88 C");
}

}  // namespace
}  // namespace gpurun
