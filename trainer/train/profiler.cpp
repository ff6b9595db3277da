#include "trainer/train/profiler.h"

#include <algorithm>

#include "trainer/program/work.h"

namespace gpurun {
namespace {

constexpr std::int64_t kWarmUpSteps = 5;
constexpr std::int64_t kSteps = 50;

}  // namespace

Profiler::Profiler(const Compiler& compiler, std::int64_t first, std::int64_t end)
    : compiler_(compiler), first_(first + std::min(kWarmUpSteps, (end - first) / 2)) {}

void Profiler::run(Executable& executable, const MicroBatch& part, Batch batch) {
  const std::int64_t step = batch.controls.step;
  if (step < first_ || step >= first_ + kSteps) {
    executable.run(batch);
    return;
  }
  std::vector<Span>& blanks = blanks_[part];
  if (blanks.empty()) {
    const Program program = compiler_.training(part);
    for (const Operation& operation : program.operations) {
      blanks.push_back({.name = name_of(program, operation), .flops = flops_of(operation)});
    }
  }
  const Stopwatch& clock = clock_ ? *clock_ : clock_.emplace();
  std::vector<double> times(blanks.size() + 1);
  const std::function<void(std::size_t)> done = [&](std::size_t operation) {
    times.at(operation + 1) = clock.seconds();
  };
  batch.done = &done;
  times.front() = clock.seconds();
  executable.run(batch);
  for (std::size_t i = 0; i < blanks.size(); ++i) {
    spans_.push_back(
        {blanks[i].name, step + 1, times[i], times[i + 1] - times[i], blanks[i].flops});
  }
}

}  // namespace gpurun
