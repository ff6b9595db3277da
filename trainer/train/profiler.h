#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "common/core/clocks.h"
#include "common/protocol/events.h"
#include "trainer/backend/backend.h"
#include "trainer/graph/compiler.h"

namespace gpurun {

/// Times each operation of some steps. All ranks choose the same steps.
class Profiler {
 public:
  /// The steps from `first` up to `end` are yet to be trained.
  Profiler(const Compiler& compiler, std::int64_t first, std::int64_t end);

  /// Runs one part of a step, and notes its operations if the step is among those chosen.
  void run(Executable& executable, const MicroBatch& part, Batch batch);
  [[nodiscard]] std::vector<Span> take_spans() { return std::move(spans_); }

 private:
  const Compiler& compiler_;
  std::int64_t first_;
  std::optional<Stopwatch> clock_;
  std::map<MicroBatch, std::vector<Span>> blanks_;  ///< Without their steps and times.
  /// By the count of operations too, which follows the tokens where a loss is made in chunks.
  std::map<std::pair<MicroBatch, std::size_t>, std::vector<std::string>> names_;
  std::vector<Span> spans_;
};

}  // namespace gpurun
