#include "runner/job/stored_job.h"

#include <algorithm>
#include <utility>

#include "common/schema/emit.h"
#include "runner/job/command_secrets.h"
#include "runner/job/private_env.h"

namespace gpurun {

namespace fs = std::filesystem;

std::vector<StoredFile> StoredJob::files(const fs::path& path) const {
  if (private_env.empty()) return {{path, text}};
  return {{private_env_file(path), private_env, Readers::owner}, {path, text}};
}

StoredJob job_to_store(const Job& job) {
  schema::Node document = job_document(job);
  std::string values = hide_env(document);
  return {schema::to_yaml(document), std::move(values)};
}

bool has_secrets(const Job& job) {
  if (job.sweep) return std::ranges::any_of(job.sweep->trials, has_secrets, &SweepTrial::job);
  return !job.env.empty() || !secrets_in(job.command.words).empty();
}

std::string without_secrets(const std::string& text, const Job& job) {
  std::map<std::string, std::string> values = job.env;
  int number = 0;
  for (const std::string& secret : secrets_in(job.command.words)) {
    values["SECRET_" + std::to_string(++number)] = secret;
  }
  return without_values(text, values);
}

void close_logs(const Job& job, const fs::path& logs) {
  if (!has_secrets(job)) return;
  std::error_code ignored;  // Some file systems have no modes.
  fs::create_directories(logs, ignored);
  fs::permissions(logs, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
}

}  // namespace gpurun
