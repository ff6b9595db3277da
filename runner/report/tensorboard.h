#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "common/protocol/events.h"
#include "runner/report/log_file.h"

namespace gpurun {

/// The lines of `metrics.jsonl` as TensorBoard's scalars, in a run's `tensorboard/`.
class TensorBoardWriter {
 public:
  /// Starts a new file with the history, and empties the earlier ones, which may go beyond it. A
  /// TensorBoard that is watching then forgets what it has read of those.
  void begin(const std::filesystem::path& run, std::span<const MetricsRecord> history);
  /// Does nothing unless `begin` has succeeded.
  void add(std::span<const MetricsRecord> measurements);

 private:
  std::optional<LogFile> file_;
};

}  // namespace gpurun
