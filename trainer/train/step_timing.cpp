#include "trainer/train/step_timing.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "common/core/clocks.h"
#include "trainer/train/batch_order.h"
#include "trainer/train/step_totals_reader.h"

namespace gpurun {
namespace {

// A GPU records its graph in the second run.
constexpr std::int64_t kWarmUpSteps = 2;
constexpr std::int64_t kStretches = 5;
constexpr double kMostSteps = 20'000;
constexpr double kMostFlopsOnCpu = 2e8;
constexpr std::int64_t kMostParametersOnCpu = 4'000'000;
/// A prime, so that rows come from all over the store.
constexpr std::int64_t kRowStride = 1'000'003;

/// No weight moves, so nothing can diverge.
StepParams idle_step_params(const TrainingSetup& setup) {
  return {.loss_scale = 1 / static_cast<float>(setup.batch_rows),
          .learning_rate = 0,
          .first_correction = 1,
          .second_correction = 1};
}

bool is_collective(const Operation& operation) {
  return std::holds_alternative<op::AllReduce>(operation) ||
         std::holds_alternative<op::ReduceScatter>(operation) ||
         std::holds_alternative<op::AllGather>(operation) ||
         std::holds_alternative<op::AwaitReductions>(operation);
}

/// `seconds` is about how long each measurement may take. Its arguments must outlive it.
class StepTimer {
 public:
  StepTimer(const TrainingSetup& setup, Replica& replica, Backend& backend, double seconds)
      : setup_(setup), replica_(replica), backend_(backend), seconds_(seconds) {}

  /// `StepTimes::step`. All ranks must call it.
  [[nodiscard]] double time_together(Communicator& communicator);
  /// `StepTimes::alone`; 0 for a worker without rows.
  [[nodiscard]] double time_alone();
  [[nodiscard]] double time_one_row();
  /// `StepTimes::on_cpu`; 0 where the model is so large that a CPU has no chance.
  [[nodiscard]] double time_on_cpu(const BackendMaker& make_cpu);

 private:
  [[nodiscard]] double time_parts(const std::vector<MicroBatch>& parts, bool hot);
  /// `step` posts one step's totals. With a communicator, all ranks make the same number of steps.
  [[nodiscard]] double time(const std::function<void()>& step, Communicator* communicator);
  /// Other rows each time, as in training.
  [[nodiscard]] std::span<const std::uint32_t> draw(std::int64_t count);

  const TrainingSetup& setup_;
  Replica& replica_;
  Backend& backend_;
  double seconds_;
  std::vector<std::uint32_t> rows_;
  std::int64_t next_row_ = 0;
};

double StepTimer::time_together(Communicator& communicator) {
  const StepParams params = idle_step_params(setup_);
  return time([&] { replica_.step(draw(setup_.batch_rows), params); }, &communicator);
}

double StepTimer::time_alone() {
  const std::vector<MicroBatch>& parts = replica_.parts();
  return parts.back().rows > 0 ? time_parts(parts, true) : 0;
}

double StepTimer::time_one_row() { return time_parts({{.rows = 1}}, false); }

double StepTimer::time_on_cpu(const BackendMaker& make_cpu) {
  if (flops_per_row(setup_) * static_cast<double>(setup_.batch_rows) > kMostFlopsOnCpu ||
      setup_.network.layout.total_floats > kMostParametersOnCpu) {
    return 0;
  }
  const std::unique_ptr<Communicator> alone = make_single_communicator();
  const std::unique_ptr<Backend> cpu = make_cpu(*alone);
  Replica twin(setup_, {{.micro_batch = setup_.batch_rows}}, {}, *cpu, *alone);
  for (const Parameter& parameter : setup_.network.parameters) {
    const Slice whole{&parameter, 0, parameter.count()};
    std::vector<float> values(whole.count);
    replica_.state().read(StateBuffer::weights, whole, values);
    twin.state().write(StateBuffer::weights, whole, values);
  }
  return StepTimer(setup_, twin, *cpu, seconds_).time_together(*alone);
}

double StepTimer::time_parts(const std::vector<MicroBatch>& parts, bool hot) {
  const Records& records = setup_.dataset.train;
  // Packed rows must fit their program, so the same ones are taken each time.
  const bool packed = setup_.network.input.packed;
  const std::span<const std::uint32_t> same = packed ? draw(replica_.capacity()) : std::span(rows_);
  std::map<MicroBatch, std::unique_ptr<Executable>> programs;
  for (const MicroBatch& part : parts) {
    if (programs.contains(part)) continue;
    MicroBatch sized = part;
    if (packed) {
      sized.tokens =
          LengthClass::of(records, same.first(part.rows), replica_.role().gpu.has_value())
              .tokens(part.rows, setup_.tokens.most(part.rows));
    }
    Program program = replica_.compiler().training(sized);
    program.hot = hot && !packed;
    std::erase_if(program.operations, is_collective);
    programs[part] = backend_.compile(program);
  }
  const StepParams params = idle_step_params(setup_);
  const auto step = [&] {
    for (const MicroBatch& part : parts) {
      programs.at(part)->run({.records = &records,
                              .rows = packed ? same.first(part.rows) : draw(part.rows),
                              .params = params});
    }
    backend_.post_totals(replica_.compiler().layout().step_totals.offset);
  };
  return time(step, nullptr);
}

double StepTimer::time(const std::function<void()>& step, Communicator* communicator) {
  const auto seconds_each = [&](std::int64_t steps) {
    const Stopwatch watch;
    // As in training, the host stays some steps ahead of the device.
    for (std::int64_t i = 0; i < steps + StepTotalsReader::kLagSteps; ++i) {
      if (i < steps) step();
      if (i >= StepTotalsReader::kLagSteps) static_cast<void>(backend_.take_totals());
    }
    return watch.seconds() / static_cast<double>(steps);
  };
  static_cast<void>(seconds_each(kWarmUpSteps));
  double guess = seconds_each(1);
  if (communicator != nullptr) {
    communicator->sum(std::span(&guess, 1));
    guess /= communicator->size();
  }
  // The median of several stretches, so that other work which comes and goes has no say.
  const std::int64_t steps = std::llround(std::clamp(seconds_ / guess, 1.0, kMostSteps));
  std::vector<double> stretches(static_cast<std::size_t>(std::min(steps, kStretches)));
  for (double& stretch : stretches) stretch = seconds_each(steps / std::ssize(stretches));
  std::ranges::sort(stretches);
  return stretches[stretches.size() / 2];
}

std::span<const std::uint32_t> StepTimer::draw(std::int64_t count) {
  const std::int64_t rows = setup_.dataset.train.rows;
  const std::int64_t stride = kRowStride % rows;
  rows_.resize(static_cast<std::size_t>(count));
  for (std::uint32_t& row : rows_) {
    next_row_ += next_row_ + stride < rows ? stride : stride - rows;
    row = static_cast<std::uint32_t>(next_row_);
  }
  if (setup_.network.input.packed) even_out_tokens(setup_.dataset.train, rows_);
  return rows_;
}

}  // namespace

void add_step_times(const TrainingSetup& setup, Replica& replica, Backend& backend,
                    const BackendMaker& make_cpu, TrainingOutcome& outcome) {
  constexpr std::int64_t kLeastSteps = 100;
  if (outcome.stopped || outcome.timed_steps < kLeastSteps) return;
  Timing& seconds = outcome.seconds;
  StepTimer timer(setup, replica, backend, std::clamp(seconds.loop / 100, 0.002, 0.2));
  try {
    outcome.pace.one_row = timer.time_one_row();
    if (const std::optional<GpuRole>& gpu = replica.role().gpu; gpu && !gpu->nccl.empty()) {
      outcome.pace.alone = timer.time_alone();
      const double own = outcome.pace.alone * static_cast<double>(outcome.timed_steps);
      const double shared = std::max(seconds.compute + seconds.input - own, 0.0);
      seconds.communication += std::min(shared, seconds.compute);
      seconds.compute -= std::min(shared, seconds.compute);
    }
    if (make_cpu) outcome.pace.on_cpu = timer.time_on_cpu(make_cpu);
  } catch (const std::exception&) {
    outcome.pace = {};  // The result is in hand, and no measurement is worth losing it.
  }
}

TrainingOutcome benchmark_steps(const TrainingSetup& setup, Replica& replica, Backend& backend,
                                Communicator& communicator, double seconds) {
  constexpr double kLongestLook = 5;
  TrainingOutcome outcome{.micro_batch = replica.capacity()};
  outcome.pace.step = StepTimer(setup, replica, backend, seconds).time_together(communicator);
  if (communicator.size() > 1) {
    // The shares hold for the whole run, so a long one is worth a closer look.
    const double run = outcome.pace.step * static_cast<double>(setup.total_steps);
    const double longer = std::max(2 * seconds, std::min(run / 100, kLongestLook));
    outcome.pace.alone = StepTimer(setup, replica, backend, longer).time_alone();
    outcome.pace.one_row = StepTimer(setup, replica, backend, seconds / 2).time_one_row();
  }
  return outcome;
}

}  // namespace gpurun
