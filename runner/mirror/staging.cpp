#include "runner/mirror/staging.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "runner/devices/system_file.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/digest.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

using CopyKind = MirrorCopy::Kind;

/// What goes along while a run or sweep is under way. The rest is large, or is made again.
constexpr std::array kWhileRunning = {
    run_files::kExperiment, run_files::kSummary, run_files::kMetrics,
    run_files::kSweep,      "job.yaml",          "report.html"};

std::string tag_of(std::string_view text) { return digest_of(text).substr(0, 8); }

/// Hidden files, which hold the job's secrets and locks, are never among them. Nor are links.
void add_plain_files(const fs::path& folder, const fs::path& entry, std::vector<fs::path>& files) {
  if (!is_plain_path(entry.native())) return;
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(folder / entry, ignored);
  if (fs::is_regular_file(status)) files.push_back(entry);
  if (!fs::is_directory(status)) return;
  for (const fs::path& below : list_folder(folder / entry))
    add_plain_files(folder, entry / below.filename(), files);
}

bool belongs_in(const MirrorCopy& copy, const std::string& name, StagingRules rules) {
  if (name == "logs") return rules.with_logs && (rules.has_ended || copy.kind != CopyKind::sweep);
  if (std::ranges::count(kWhileRunning, name) > 0) return true;
  // A batch job is of one cluster and one time, and trials and checkpoints are copies of their own.
  return rules.has_ended && name != "slurm" && name != run_files::kCheckpoints &&
         name != kMirrorLinkFile && name != kManifestFile && !is_trial_name(name);
}

/// Tensors are never changed in place, so a link holds them. Other files may grow.
void hold_file(const fs::path& from, const fs::path& to) {
  make_folders(to.parent_path());
  std::error_code error;
  if (from.extension() == ".safetensors") {
    fs::create_hard_link(from, to, error);
    if (!error) return;
  }
  fs::copy_file(from, to, error);
  errno = error.value();
  if (error) throw_errno(from.string(), "copy it within the run folder");
}

/// A checkpoint comes without the model, so its summary must not say that the run has ended.
void mark_as_running(const fs::path& summary) {
  Json json = Json::parse(read_file_or_empty(summary), nullptr, false);
  if (!json.is_object() || json["status"] == "running") return;
  json["status"] = "running";
  json.erase("error");
  write_atomically(summary, json_text(json));
}

}  // namespace

StagingFolder::StagingFolder(FolderHandle run)
    : run_(std::move(run)), name_(temporary_path_for("mirror")) {
  std::error_code error;
  fs::remove_all(path(), error);
  fs::create_directory(path(), error);
  errno = error.value();
  if (error) throw_errno(run_.path().string(), "write to the run folder");
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  fs::remove_all(path(), ignored);
}

std::optional<MirrorCopy> checkpoint_in(const fs::path& folder) {
  const CheckpointFolder checkpoints(folder);
  const std::int64_t step = checkpoints.newest_step();
  const std::string index = read_file_or_empty(checkpoints.path_of(step) / kIndexFile);
  if (index.empty()) return std::nullopt;
  return MirrorCopy{.kind = CopyKind::checkpoint, .step = step, .tag = tag_of(index)};
}

std::optional<MirrorCopy> results_in(const fs::path& folder) {
  const std::string text = read_file_or_empty(folder / run_files::kSummary);
  const JsonView summary = JsonView::parse(text);
  for (const auto& [status, kind] : {std::pair("finished", CopyKind::finished),
                                     {"stopped", CopyKind::stopped},
                                     {"failed", CopyKind::failed}}) {
    if (summary["status"].text() == status)
      return MirrorCopy{.kind = kind, .step = summary["steps"].count(), .tag = tag_of(text)};
  }
  return std::nullopt;
}

std::optional<MirrorCopy> sweep_in(const fs::path& folder) {
  const std::string text = read_file_or_empty(folder / run_files::kSweep);
  if (text.empty()) return std::nullopt;
  return MirrorCopy{.kind = CopyKind::sweep, .tag = tag_of(text)};
}

bool stage_copy(const MirrorCopy& copy, const fs::path& folder, const fs::path& stage,
                StagingRules rules, Manifest& manifest, const MirrorStore::Check& check) {
  const fs::path checkpoint = CheckpointFolder(folder).path_of(copy.step);
  const fs::path within = checkpoint.lexically_relative(folder);
  const bool is_checkpoint = copy.kind == CopyKind::checkpoint;
  std::vector<fs::path> files;
  if (is_checkpoint) add_plain_files(folder, within, files);
  for (const fs::path& entry : list_folder(folder)) {
    if (belongs_in(copy, entry.filename(), rules)) add_plain_files(folder, entry.filename(), files);
  }
  try {
    for (const fs::path& file : files) hold_file(folder / file, stage / file);
    // What the disk has spoilt must not push a whole checkpoint out of the mirror.
    if (is_checkpoint) static_cast<void>(open_checkpoint(stage / within));
  } catch (const Error& error) {
    if (!is_checkpoint) throw;
    if (!path_exists(checkpoint)) return false;
    throw Error({error.fault(), checkpoint.string(), error.diagnoses().front().cause, ""});
  }
  if (is_checkpoint) mark_as_running(stage / run_files::kSummary);
  // A trial may have been started again meanwhile.
  if (copy.has_results() && results_in(folder).value_or(MirrorCopy{}).tag != copy.tag) return false;
  for (const fs::path& file : files) manifest.add(stage, file, check);
  const char* record = copy.kind == CopyKind::sweep ? run_files::kSweep : run_files::kExperiment;
  manifest.records[record] = read_file_or_empty(stage / record);
  return true;
}

}  // namespace gpurun
