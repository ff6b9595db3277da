#include "runner/plan/balance.h"
#include "runner/report/benchmark_table.h"
#include "runner/report/speed_verdict.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

/// Each worker has 64 rows of a batch.
Plan plan_of(int workers, bool gpus, int hosts = 1) {
  Plan plan{.hosts = std::vector<PlannedHost>(static_cast<std::size_t>(hosts)),
            .training_rows = 10'000};
  for (int rank = 0; rank < workers; ++rank) {
    plan.workers.push_back(
        {.share = 64, .gpu = gpus ? std::optional(Gpu{.index = rank}) : std::nullopt});
  }
  return plan;
}

/// Of 1,000 steps, so that seconds in all are milliseconds for each.
TrainingOutcome outcome_of(double input, double compute, double communication,
                           StepTimes pace = {}) {
  return {.samples = 64'000,
          .seconds = {input + compute + communication, input, compute, communication},
          .timed_steps = 1000,
          .flops = 1e12,
          .pace = pace};
}

TEST(Verdict, NamesWhatTookMostOfTheTimeAndWhatWouldHelp) {
  const TrainingOutcome talking = outcome_of(0, 2, 8);
  const struct {
    Plan plan;
    std::vector<TrainingOutcome> outcomes;
    std::string bound_by;
    std::string figure;
    std::string advice;
  } cases[] = {
      {plan_of(1, false), {outcome_of(1, 8, 1)}, "compute", "80%", "a GPU"},
      {plan_of(1, false), {outcome_of(5, 3, 2)}, "input", "50%", "memory"},
      {plan_of(1, false),
       {outcome_of(0, 10, 0, {.one_row = 0.009})},
       "overhead",
       "90%",
       "batch_size=256"},
      {plan_of(1, true),
       {outcome_of(0, 10, 0, {.one_row = 0.009, .on_cpu = 0.002})},
       "overhead",
       "90%",
       "device=cpu"},
      {plan_of(2, true), {talking, talking}, "communication", "80%", "gpus=1"},
      {plan_of(2, false, 2), {talking, talking}, "communication", "80%", "one host"},
      // The faster worker's wait is not the link's fault.
      {plan_of(2, true),
       {outcome_of(0, 5, 5), outcome_of(0, 10, 0)},
       "compute",
       "100%",
       "balance=measured"},
  };
  for (const auto& c : cases) {
    const Verdict verdict = judge_speed(c.plan, c.outcomes, 1);
    EXPECT_EQ(verdict.bound_by, c.bound_by);
    EXPECT_TRUE(contains(verdict.message, c.figure));
    EXPECT_TRUE(contains(verdict.advice, c.advice));
    const Verdict::Shares& shares = verdict.shares;
    EXPECT_NEAR(shares.input + shares.compute + shares.communication + shares.overhead, 1, 1e-9);
    EXPECT_DOUBLE_EQ(verdict.flops_per_second, 1e11 * static_cast<double>(c.outcomes.size()));
  }
}

TEST(Verdict, AdvisesNothingThatWouldLeaveTheRunAsItIs) {
  Plan whole = plan_of(1, false);
  whole.training_rows = 64;
  const TrainingOutcome fixed = outcome_of(0, 10, 0, {.one_row = 0.009});
  EXPECT_TRUE(contains(judge_speed(whole, {fixed}, 1).advice, "a GPU"));
  whole.training_rows = 150;
  EXPECT_TRUE(contains(judge_speed(whole, {fixed}, 1).advice, "batch_size=150"));

  Plan measured = plan_of(2, true);
  measured.workers[0].role.speed = 70;
  const Verdict uneven = judge_speed(measured, {outcome_of(0, 5, 5), outcome_of(0, 10, 0)}, 1);
  EXPECT_TRUE(contains(uneven.advice, "more GPUs"));

  const TrainingOutcome talking = outcome_of(0, 2, 8);
  EXPECT_TRUE(contains(judge_speed(plan_of(2, false), {talking, talking}, 1).advice,
                       "resources.workers=1 --set resources.threads=2"));
}

TEST(Verdict, OffersBfloat16GradientsWhereBytesHoldUpALink) {
  const TrainingOutcome half = outcome_of(0, 5, 5);
  const auto offers = [&](Plan plan, std::int64_t bytes, bool bf16) {
    plan.gradient_bytes = bytes;
    plan.bf16_gradients = bf16;
    return judge_speed(plan, {half, half}, 1).advice.ends_with("gradient_precision=bf16");
  };
  EXPECT_TRUE(offers(plan_of(2, false, 2), 1 << 24, false));
  EXPECT_TRUE(offers(plan_of(2, true), 1 << 24, false));
  EXPECT_FALSE(offers(plan_of(2, false, 2), 1 << 24, true));
  EXPECT_FALSE(offers(plan_of(2, false, 2), 1 << 10, false));
  EXPECT_FALSE(offers(plan_of(2, false), 1 << 24, false));
}

TEST(Verdict, AShortRunIsBoundByItsStart) {
  const Verdict verdict = judge_speed(plan_of(1, false), {outcome_of(0, 1, 0)}, 2);
  EXPECT_EQ(verdict.bound_by, "overhead");
  EXPECT_TRUE(contains(verdict.message, "2.00 s"));
  EXPECT_EQ(judge_speed(plan_of(1, false), {TrainingOutcome{}}, 0).bound_by, "overhead");
}

TEST(Verdict, AStepOfOneRowIsAllOverheadEvenIfTheRehearsalWasFaster) {
  Plan plan = plan_of(1, false);
  plan.workers.front().share = 1;
  const Verdict verdict = judge_speed(plan, {outcome_of(0, 10, 0, {.one_row = 0.003})}, 0);
  EXPECT_DOUBLE_EQ(verdict.shares.overhead, 1);
}

TEST(Balance, WorkersEndAStepTogether) {
  using Speeds = std::vector<double>;
  const Plan plan = plan_of(2, false);
  EXPECT_EQ(balanced_speeds(plan, {{.alone = 1}, {.alone = 3}}), (Speeds{96, 32}));
  EXPECT_EQ(balanced_speeds(plan, {{.alone = 1}, {.alone = 1.05}}), (Speeds{1, 1}));
  // Equal cost for a row, but 32 rows' worth of fixed cost for one.
  EXPECT_EQ(balanced_speeds(plan, {{.alone = 64, .one_row = 1}, {.alone = 96, .one_row = 33}}),
            (Speeds{80, 48}));
  EXPECT_LT(balanced_speeds(plan, {{.alone = 1}, {.alone = 1000, .one_row = 900}}).back(), 1);
}

TEST(Balance, BatchNormGetsTwoRowsOnEachWorker) {
  using Speeds = std::vector<double>;
  EXPECT_EQ(with_two_rows_each({0.01, 127, 1}, 128), (Speeds{2, 124, 2}));
  EXPECT_EQ(with_two_rows_each({1, 1}, 128), (Speeds{1, 1}));
  EXPECT_EQ(with_two_rows_each({0.01, 3}, 3), (Speeds{1, 1}));
}

TEST(Benchmark, MoreHardwareMustBeClearlyFaster) {
  EXPECT_EQ(fastest_of({{.step_seconds = 1}, {.step_seconds = 0.98}}), 0);
  EXPECT_EQ(fastest_of({{.step_seconds = 1}, {.step_seconds = 0.5}, {.failure = Diagnosis{}}}), 1);
  EXPECT_EQ(fastest_of({{.failure = Diagnosis{}}}), std::nullopt);
}

TEST(Verdict, NamesSavingWhereItTakesTheTime) {
  TrainingOutcome outcome = outcome_of(0, 2, 0);
  outcome.seconds.checkpoint = 6;
  outcome.checkpoints = 1000;
  const Verdict verdict = judge_speed(plan_of(1, false), {outcome}, 1);
  EXPECT_EQ(verdict.bound_by, "checkpoint");
  EXPECT_TRUE(contains(verdict.message, "saving 1,000 checkpoints took another 6.00 s"));
  EXPECT_TRUE(contains(verdict.advice, "checkpoint.every=auto"));
  EXPECT_NEAR(verdict.gain, 4, 0.02);

  outcome.checkpoints = 1;  // That at the end, which no setting avoids.
  EXPECT_EQ(judge_speed(plan_of(1, false), {outcome}, 1).bound_by, "compute");
}

}  // namespace
}  // namespace gpurun
