#include "trainer/train/profiler.h"

#include <algorithm>

#include "trainer/program/operation_info.h"

namespace gpurun {
namespace {

constexpr std::int64_t kUnprofiledSteps = 5;
constexpr std::int64_t kSteps = 50;

}  // namespace

Profiler::Profiler(const Compiler& compiler, std::int64_t first, std::int64_t end)
    : compiler_(compiler), first_(first + std::min(kUnprofiledSteps, (end - first) / 2)) {}

void Profiler::run(Executable& executable, const MicroBatch& part, Batch batch) {
  const std::int64_t step = batch.params.step;
  if (step < first_ || step >= first_ + kSteps) {
    executable.run(batch);
    return;
  }
  std::vector<Span>& blanks = blanks_[part];
  if (blanks.empty()) {
    const Program program = compiler_.training(part);
    // Packed rows differ in their tokens, and a table should have one line for all counts.
    std::vector<std::string>& names =
        names_[{{part.rows, part.first, part.last}, program.operations.size()}];
    for (const Operation& operation : program.operations) {
      if (names.size() == blanks.size()) names.push_back(name_of(program, operation));
      blanks.push_back({.name = names[blanks.size()],
                        .method = executable.method_of(blanks.size()),
                        .flops = flops_of(operation)});
    }
  }
  double start = (clock_ ? *clock_ : clock_.emplace()).seconds();
  std::vector<double> seconds;
  seconds.reserve(blanks.size());
  batch.seconds = &seconds;
  executable.run(batch);
  for (std::size_t i = 0; i < blanks.size(); ++i) {
    Span& span = spans_.emplace_back(blanks[i]);
    span.step = step + 1;
    span.start = start;
    span.seconds = seconds.at(i);
    start += span.seconds;
  }
}

}  // namespace gpurun
