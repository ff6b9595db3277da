#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "common/core/error.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

/// Rank 0 of two, whose peer gives 1, 2, 3, ... to every sum. A started sum holds NaN until it is
/// finished, so a back end that reads it early is caught.
class ScriptedGroup final : public Communicator {
 public:
  static Values peer(Count count) {
    Values values(count);
    add_peer(std::span(values));
    return values;
  }

  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 2; }
  void sum(std::span<float> values) override { add_peer(values); }
  void sum(std::span<double> values) override { add_peer(values); }
  void start(CollectiveKind /*kind*/, CollectiveValues values) override {
    std::visit([this](auto typed) { start_typed(typed); }, values);
  }
  void advance() override {}
  void finish() override {
    for (const auto& complete : std::exchange(started_, {})) complete();
  }
  void broadcast(std::span<std::byte>) override { ADD_FAILURE() << "no operation broadcasts"; }
  void close() override { ADD_FAILURE() << "a back end does not own its communicator"; }

 private:
  template <typename T>
  void start_typed(std::span<T> values) {
    started_.emplace_back([values, own = std::vector(values.begin(), values.end())] {
      std::ranges::copy(own, values.begin());
      add_peer(values);
    });
    std::ranges::fill(std::as_writable_bytes(values), std::byte{0xFF});
  }

  static void add_peer(std::span<BFloat16> values) {
    float given = 0;
    for (BFloat16& value : values) value = value + BFloat16{math::to_bfloat16(++given)};
  }

  template <typename T>
  static void add_peer(std::span<T> values) {
    T given = 0;
    for (T& value : values) value += ++given;
  }

  std::vector<std::function<void()>> started_;
};

TEST_P(Conformance, AllReduce) {
  for (const Count count : {1, 3, 1031}) {
    const Values floats = draw.values(count);
    const Values doubles = times(draw.values(count), 1.0 / 3);
    Trial trial(GetParam(), std::make_unique<ScriptedGroup>());
    const TensorId narrow = trial.state(floats);
    const TensorId wide = trial.state(doubles, DType::f64);
    trial.run({op::AllReduce{false, narrow}, op::AllReduce{false, wide}});
    EXPECT_TRUE(same(trial[narrow], rounded(plus(floats, ScriptedGroup::peer(count)))));
    EXPECT_TRUE(same(trial[wide], plus(doubles, ScriptedGroup::peer(count))));
  }
}

TEST_P(Conformance, DeferredReductionsFollowEarlierWorkAndEndAtTheAwait) {
  const Values a = draw.values(70001);
  const Values b = draw.values(70001);
  const Values moments = draw.values(5);
  Trial trial(GetParam(), std::make_unique<ScriptedGroup>());
  const TensorId first = trial.output(count_of(a));
  const TensorId second = trial.output(count_of(a));
  const TensorId between = trial.state(moments, DType::f64);
  const TensorId total = trial.output(count_of(a));
  trial.run({op::Activate{Activation::none, trial.input(a), {}, first}, op::AllReduce{true, first},
             op::AllReduce{.data = between, .urgent = true},
             op::Activate{Activation::none, trial.input(b), {}, second},
             op::AllReduce{true, second}, op::AwaitReductions{},
             op::Activate{Activation::none, first, second, total}, op::AwaitReductions{}});
  EXPECT_TRUE(close(trial[total], plus(plus(a, b), times(ScriptedGroup::peer(count_of(a)), 2)), 0));
  EXPECT_TRUE(same(trial[between], plus(moments, ScriptedGroup::peer(5))));
}

TEST_P(Conformance, GradientsTravelInBfloat16) {
  const auto narrowed = [](double value) -> double {
    return math::from_bfloat16(math::to_bfloat16(static_cast<float>(value)));
  };
  for (const Count count : {1, 1031}) {
    const Values gradients = draw.values(count);
    Values expected = ScriptedGroup::peer(count);
    std::ranges::transform(expected, gradients, expected.begin(), [&](double peer, double own) {
      return narrowed(narrowed(peer) + narrowed(own));
    });
    Trial trial(GetParam(), std::make_unique<ScriptedGroup>());
    const TensorId wide = trial.state(gradients);
    const TensorId narrow = trial.output(count, DType::bf16);
    trial.run({op::Activate{.x = wide, .y = narrow}, op::AllReduce{true, narrow},
               op::AwaitReductions{}, op::Activate{.x = narrow, .y = wide}});
    EXPECT_TRUE(same(trial[wide], expected));
  }
}

TEST_P(Conformance, AllReduceInAGroupOfOneChangesNothing) {
  const Values x = draw.values(17);
  Trial trial(GetParam());
  const TensorId data = trial.state(x);
  trial.run({op::AllReduce{false, data}, op::AllReduce{true, data}, op::AwaitReductions{}});
  EXPECT_TRUE(same(trial[data], x));
}

TEST_P(Conformance, TheArenaStartsAsZerosAndKeepsWhatIsWritten) {
  constexpr Count kBytes = 1024 * kAlignment;
  const auto group = make_single_communicator();
  const auto backend = GetParam().make(*group);
  backend->allocate(kBytes);
  EXPECT_GE(backend->usage().peak_bytes, kBytes);

  std::vector<std::byte> expected(kBytes);
  const std::span last = std::span(expected).last(12);
  std::ranges::fill(last, std::byte{7});
  backend->write(kBytes - 12, last);
  backend->compile({})->run({});
  std::vector<std::byte> actual(kBytes, std::byte{1});
  backend->read(0, actual);
  EXPECT_TRUE(actual == expected);
}

TEST_P(Conformance, ProgramsShareTheArenaAndTalliesComeBackInOrder) {
  const auto group = make_single_communicator();
  const auto backend = GetParam().make(*group);
  backend->allocate(2 * kAlignment);
  const StepTotals step{.loss = 0.5F, .correct = 3};
  backend->write(0, std::as_bytes(std::span(&step, 1)));

  Program program;
  const TensorId increment = program.add({.count = kStepTotalsFloats, .offset = 0});
  const TensorId step_totals = program.add({.count = kStepTotalsFloats, .offset = kAlignment});
  program.operations = {op::Activate{Activation::none, step_totals, increment, step_totals}};
  const auto count = backend->compile(program);
  // An executable needs its program no longer.
  program.operations = {op::Vote{step_totals}};
  const auto vote = backend->compile(program);

  constexpr int kSteps = 5;
  for (int i = 1; i <= kSteps; ++i) {
    count->run({});
    vote->run({.params = {.votes = static_cast<float>(i % 2)}});
    backend->post_totals(kAlignment);
  }
  for (int i = 1; i <= kSteps; ++i) {
    const StepTotals taken = backend->take_totals();
    EXPECT_TRUE(same({taken.loss, taken.correct, taken.votes}, {0.5 * i, 3.0 * i, 1.0 * (i % 2)}));
  }
}

// A device that queues runs, or replays a recorded one, must still give each its own values.
TEST_P(Conformance, QueuedRunsEachSeeTheirOwnRowsAndLearningRate) {
  constexpr std::uint32_t kSteps = 13;
  alignas(64) std::array<float, kSteps> gradients{};
  alignas(64) const std::array<float, kSteps> targets{};
  std::iota(gradients.begin(), gradients.end(), 1.0F);
  const Records records{.format = {.values = 1, .width = 1},
                        .rows = kSteps,
                        .inputs = std::as_bytes(std::span(gradients)),
                        .targets = std::as_bytes(std::span(targets))};
  Program program;
  const TensorId weight = program.add({.count = 1, .offset = 0});
  const TensorId gradient = program.add({.count = 1, .offset = kAlignment});
  program.operations = {
      op::LoadBatch{records.format, 1, gradient, {}},
      op::Update{.rule = {.kind = OptimizerKind::sgd}, .gradients = gradient, .weights = weight}};

  for (const bool announced : {false, true}) {
    const auto group = make_single_communicator();
    const auto backend = GetParam().make(*group);
    backend->allocate(2 * kAlignment);
    if (announced) backend->expect(records);
    const auto step = backend->compile(program);
    float expected = 0;
    for (std::uint32_t row = 0; row < kSteps; ++row) {
      const auto rate = static_cast<float>(1U << row);
      step->run({.records = &records, .rows = {&row, 1}, .params = {.learning_rate = rate}});
      expected -= rate * gradients[row];
    }
    float actual = 0;
    backend->read(0, std::as_writable_bytes(std::span(&actual, 1)));
    EXPECT_EQ(actual, expected) << "announced: " << announced;
  }
}

TEST_P(Conformance, AllocationCanStartOverAfterALackOfMemory) {
  const auto group = make_single_communicator();
  const auto backend = GetParam().make(*group);
  try {
    backend->allocate(Count{1} << 60);
    ADD_FAILURE() << "it allocated an exbibyte";
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::missing_resource);
  }
  for (int attempt = 0; attempt < 2; ++attempt) {
    backend->allocate(kAlignment);
    float value = 1;
    backend->read(0, std::as_writable_bytes(std::span(&value, 1)));
    EXPECT_EQ(value, 0);
    value = 1;
    backend->write(0, std::as_bytes(std::span(&value, 1)));
  }
}

}  // namespace
}  // namespace gpurun::conformance
