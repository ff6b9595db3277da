#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/files.h"
#include "common/schema/node.h"
#include "runner/job/job.h"

namespace gpurun {

// The values of `env` may be secrets, and so may parts of a `command`. A stored job has
// `${private:N}` in their place, and they are in a file beside it that only its owner can read.

/// `.job.env` for `job.yaml`.
[[nodiscard]] std::filesystem::path private_env_file(const std::filesystem::path& job);

/// Takes the values out of a job's document, and returns the text of the private file; empty if it
/// needs none. A value that only names a variable stays.
std::string hide_env(schema::Node& document);

/// Puts them back into the document that was read from `job`. Throws if one is not there.
void restore_env(schema::Node& document, const std::filesystem::path& job);

/// Whether the value of a swept key, which labels its trial, is by its name or form a credential.
[[nodiscard]] bool sweeps_a_secret(const schema::Node& swept);

/// A program's words, with `${NAME}` where it has printed the value of a variable of `env`.
[[nodiscard]] std::string without_values(std::string text,
                                         const std::map<std::string, std::string>& env);

struct StoredFile {
  std::filesystem::path path;
  std::string text;
  FileAccess readers = FileAccess::all;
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

/// Whether it has `env`, a secret in its `command`, or arguments for `notify`.
[[nodiscard]] bool has_secrets(const Job& job);

/// What the job's program has printed, without those.
[[nodiscard]] std::string without_secrets(const std::string& text, const Job& job);

/// A program may print what it is given, so the logs of a job that has secrets are for their owner.
void close_logs(const Job& job, const std::filesystem::path& logs);

}  // namespace gpurun
