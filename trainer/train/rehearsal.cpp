#include "trainer/train/rehearsal.h"

#include <algorithm>
#include <cmath>

#include "trainer/core/stopwatch.h"

namespace gpurun {
namespace {

// A GPU records its graph in the second run.
constexpr std::int64_t kWarmUpSteps = 2;
constexpr std::int64_t kLagSteps = 2;
constexpr std::int64_t kStretches = 5;
constexpr double kMostSteps = 20'000;
constexpr double kMostFlopsOnCpu = 2e8;
constexpr std::int64_t kMostParametersOnCpu = 4'000'000;
/// A prime, so that rows come from all over the store.
constexpr std::int64_t kRowStride = 1'000'003;

/// No weight moves, so nothing can diverge.
Controls idle_controls(const Blueprint& blueprint) {
  return {.loss_scale = 1 / static_cast<float>(blueprint.batch_rows),
          .learning_rate = 0,
          .first_correction = 1,
          .second_correction = 1};
}

bool is_collective(const Operation& operation) {
  return std::holds_alternative<op::AllReduce>(operation) ||
         std::holds_alternative<op::AwaitReductions>(operation);
}

}  // namespace

Rehearsal::Rehearsal(const Blueprint& blueprint, Replica& replica, Backend& backend, double seconds)
    : blueprint_(blueprint), replica_(replica), backend_(backend), seconds_(seconds) {}

double Rehearsal::time_together(Communicator& communicator) {
  const Controls controls = idle_controls(blueprint_);
  return time([&] { replica_.step(draw(blueprint_.batch_rows), controls); }, &communicator);
}

double Rehearsal::time_alone() {
  const std::vector<MicroBatch>& parts = replica_.parts();
  return parts.front().rows > 0 ? time_parts(parts) : 0;
}

double Rehearsal::time_one_row() { return time_parts({{.rows = 1}}); }

double Rehearsal::time_on_cpu(const BackendMaker& make_cpu) {
  if (replica_.flops_per_row() * static_cast<double>(blueprint_.batch_rows) > kMostFlopsOnCpu ||
      blueprint_.network.parameter_count() > kMostParametersOnCpu) {
    return 0;
  }
  const std::unique_ptr<Communicator> alone = make_single_communicator();
  const std::unique_ptr<Backend> cpu = make_cpu(*alone);
  Replica twin(blueprint_, {{.micro_batch = blueprint_.batch_rows}}, *cpu, *alone);
  twin.restore({.weights = replica_.weights()});
  return Rehearsal(blueprint_, twin, *cpu, seconds_).time_together(*alone);
}

double Rehearsal::time_parts(const std::vector<MicroBatch>& parts) {
  std::map<MicroBatch, std::unique_ptr<Executable>> programs;
  for (const MicroBatch& part : parts) {
    if (programs.contains(part)) continue;
    Program program = replica_.compiler().training(part);
    std::erase_if(program.operations, is_collective);
    programs[part] = backend_.compile(program);
  }
  const Controls controls = idle_controls(blueprint_);
  const auto step = [&] {
    for (const MicroBatch& part : parts) {
      programs.at(part)->run(
          {.records = &blueprint_.dataset.train, .rows = draw(part.rows), .controls = controls});
    }
    backend_.post_tally(replica_.compiler().layout().tally.offset);
  };
  return time(step, nullptr);
}

double Rehearsal::time(const std::function<void()>& step, Communicator* communicator) {
  const auto seconds_each = [&](std::int64_t steps) {
    const Stopwatch watch;
    // As in training, the host stays some steps ahead of the device.
    for (std::int64_t i = 0; i < steps + kLagSteps; ++i) {
      if (i < steps) step();
      if (i >= kLagSteps) static_cast<void>(backend_.take_tally());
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

std::span<const std::uint32_t> Rehearsal::draw(std::int64_t count) {
  const std::int64_t rows = blueprint_.dataset.train.rows;
  const std::int64_t stride = kRowStride % rows;
  rows_.resize(static_cast<std::size_t>(count));
  for (std::uint32_t& row : rows_) {
    next_row_ += next_row_ + stride < rows ? stride : stride - rows;
    row = static_cast<std::uint32_t>(next_row_);
  }
  return rows_;
}

}  // namespace gpurun
