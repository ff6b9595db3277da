#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "common/core/json.h"
#include "runner/runs/command_record.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// What makes a run the experiment that it is. Its folder keeps this in `experiment.json`.
struct RunRecord {
  Experiment experiment;  ///< Resolved.
  std::string data;       ///< `Dataset::fingerprint`
  std::string weights;    ///< A hash of the starting weights' file; empty for none.
  std::int64_t total_steps = 0;
  PreprocessingRules rules = PreprocessingRules::current;  ///< By which `data` was prepared.
  std::optional<CommandRecord> program;  ///< For a `command`, in place of all the above.
};

[[nodiscard]] RunRecord record_of(const TrainingSetup& setup);
void write_record(const std::filesystem::path& folder, const RunRecord& record);
/// Nothing if the folder has none. Throws if it has one that cannot be read.
[[nodiscard]] std::optional<RunRecord> read_record(const std::filesystem::path& folder);
/// Nothing in that case too, for a folder that must not stop the command that looks at it.
[[nodiscard]] std::optional<RunRecord> try_read_record(const std::filesystem::path& folder);

/// The record of a built-in run, as `experiment.json` and each checkpoint hold it.
[[nodiscard]] Json training_record_json(const RunRecord& record);
[[nodiscard]] RunRecord read_training_record(const Json& json, const std::filesystem::path& file);

/// What sets two experiments apart, such as "its data differs"; empty if nothing does. Names of
/// files do not count, nor how the work is done, nor the length under a constant schedule.
[[nodiscard]] std::string difference(const RunRecord& earlier, const RunRecord& now);

}  // namespace gpurun
