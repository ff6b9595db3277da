#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/core/files.h"
#include "runner/job/job.h"

namespace gpurun {

struct StoredFile {
  std::filesystem::path path;
  std::string text;
  Readers readers = Readers::all;
};

/// A job as a run folder keeps it.
struct StoredJob {
  std::string text;         ///< May be passed on.
  std::string private_env;  ///< See `hide_env`.

  /// Those that `load_job(path)` reads, in the order in which to write them.
  [[nodiscard]] std::vector<StoredFile> files(const std::filesystem::path& path) const;

  bool operator==(const StoredJob&) const = default;
};

[[nodiscard]] StoredJob job_to_store(const Job& job);

/// Whether it has `env`, or a secret in its `command`.
[[nodiscard]] bool has_secrets(const Job& job);

/// What the job's program has printed, without those.
[[nodiscard]] std::string without_secrets(const std::string& text, const Job& job);

/// A program may print what it is given, so the logs of a job that has secrets are for their owner.
void close_logs(const Job& job, const std::filesystem::path& logs);

}  // namespace gpurun
