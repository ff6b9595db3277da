#include "runner/runs/earlier_rules.h"

#include "common/core/folders.h"
#include "runner/runs/run_record.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

bool is_named_as_trial(const fs::path& folder) {
  return folder.filename().string().starts_with("trial-");
}

std::optional<Rules> rules_of_run(const fs::path& folder) {
  const std::optional<RunRecord> record = try_read_record(folder);
  return record && !record->program ? std::optional(record->rules) : std::nullopt;
}

std::optional<Rules> rules_of_sweep(const fs::path& folder) {
  if (!is_sweep_folder(folder)) return std::nullopt;
  for (const fs::path& entry : list_folder(folder)) {
    if (!is_named_as_trial(entry)) continue;
    if (const std::optional<Rules> rules = rules_of_run(entry)) return rules;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Rules> stored_rules(const fs::path& folder) {
  if (const std::optional<Rules> rules = rules_of_run(folder)) return rules;
  if (is_sweep_folder(folder)) return rules_of_sweep(folder);
  return is_named_as_trial(folder) ? rules_of_sweep(folder.parent_path()) : std::nullopt;
}

}  // namespace gpurun
