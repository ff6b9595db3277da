#include "runner/mirror/restore.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/text/error_text.h"
#include "runner/agent/scratch_folder.h"
#include "runner/devices/system_file.h"
#include "runner/mirror/staging.h"
#include "runner/runs/run_files.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// Moves the listed files from one folder to another, which keeps those that it has.
void move_missing_files(const fs::path& from, const fs::path& to, const FileSizes& files) {
  for (const auto& [file, bytes] : files) {
    if (path_exists(to / file)) continue;
    make_folders((to / file).parent_path());
    sync_file(Descriptor(::open((from / file).c_str(), O_RDONLY | O_CLOEXEC)), file);
    fs::rename(from / file, to / file);
  }
}

}  // namespace

const MirroredRun::Entry* MirroredRun::own() const {
  const auto found =
      std::ranges::find_if(entries, [](const Entry& entry) { return entry.copy.trial.empty(); });
  return found == entries.end() ? nullptr : &*found;
}

std::int64_t MirroredRun::steps() const {
  std::set<std::string> seen;
  std::int64_t sum = 0;
  for (const Entry& entry : entries)
    sum += seen.insert(entry.copy.trial).second ? entry.copy.step : 0;
  return sum;
}

void MirroredRun::write_records(const fs::path& folder) const {
  for (const auto& [copy, manifest] : entries) {
    make_folders(folder / copy.trial);
    for (const auto& [file, text] : manifest.records) {
      if (!path_exists(folder / copy.trial / file))
        write_atomically(folder / copy.trial / file, text);
    }
  }
}

MirrorReader::MirrorReader(std::string address, MirrorStore::Check check)
    : address_(std::move(address)),
      check_(std::move(check)),
      store_(open_mirror_store(address_, check_)) {}

std::vector<MirroredRun> MirrorReader::runs() {
  if (!store_->has("")) return {};
  const FileSizes files = store_->list("");
  std::vector<MirrorCopy> copies = copies_in(files);
  std::erase_if(copies, [](const MirrorCopy& copy) { return !copy.has_manifest; });
  if (copies.empty()) return {};
  FileSizes manifests;
  for (const MirrorCopy& copy : copies)
    manifests.insert(*files.find(copy.path() + '/' + kManifestFile));
  const ScratchFolder scratch;
  store_->download("", scratch.path(), manifests);

  std::map<std::string, MirroredRun, std::greater<>> by_name;
  for (const MirrorCopy& copy : copies) {
    const fs::path file = scratch.path() / copy.path() / kManifestFile;
    if (!path_exists(file)) continue;  // Its run is live, and has replaced it.
    MirroredRun& run = by_name[copy.run];
    run.name = copy.run;
    try {
      run.entries.push_back({copy, read_manifest(read_file_or_empty(file))});
    } catch (const Error& error) {
      run.damage.push_back(describe_damage(copy, error.diagnoses().front().cause));
    }
  }
  std::vector<MirroredRun> runs;
  runs.reserve(by_name.size());
  for (auto& [name, run] : by_name) runs.push_back(std::move(run));
  return runs;
}

bool MirrorReader::fetch(const MirroredRun& run, const FolderHandle& folder,
                         std::vector<Notice>& warnings) {
  const StagingFolder stage(folder);
  const fs::path whole = stage.path() / "whole";
  std::set<std::string> parts;
  for (const MirroredRun::Entry& entry : run.entries) parts.insert(entry.copy.trial);
  for (const std::string& trial : parts) {
    fetch_part(run, trial, stage.path(), warnings);
    if (!path_exists(whole)) return false;  // The run or sweep itself comes first.
  }
  MirrorLink{.run = run.name, .unchecked = run.own()->manifest.unchecked}.write(whole);
  // The folder becomes a run's with its record, so that comes last.
  std::vector<fs::path> entries = list_folder(whole);
  std::ranges::partition(entries, [](const fs::path& entry) {
    return entry.filename() != run_files::kExperiment && entry.filename() != run_files::kSweep;
  });
  for (const fs::path& entry : entries) fs::rename(entry, folder.path() / entry.filename());
  sync_folder(folder.path());
  return true;
}

/// Takes the furthest results, unless a checkpoint is further, and then the furthest checkpoint.
void MirrorReader::fetch_part(const MirroredRun& run, const std::string& trial,
                              const fs::path& stage, std::vector<Notice>& warnings) {
  const fs::path arriving = stage / "arriving";
  std::optional<Diagnosis> failure;
  bool has_results = false;
  for (const auto& [copy, manifest] : run.entries) {
    if (copy.trial != trial || (has_results && copy.has_results())) continue;
    try {
      fs::remove_all(arriving);
      try {
        store_->download(copy.path(), arriving, manifest.files);
      } catch (const Error&) {  // One fault of the network must not cost a checkpoint's steps.
        store_->download(copy.path(), arriving, manifest.files);
      }
      manifest.verify(arriving, check_);
    } catch (const Error& error) {
      warnings.push_back(describe_damage(copy, with_place(error.diagnoses().front())));
      if (error.fault() == Fault::invalid_data) continue;
      // One copy may be beyond rclone. If the next is too, the mirror itself is at fault.
      if (failure) throw;
      failure = error.diagnoses().front();
      continue;
    }
    move_missing_files(arriving, stage / "whole" / trial, manifest.files);
    if (!copy.has_results()) return;
    has_results = true;
  }
  if (failure) throw Error(*failure);
}

Notice MirrorReader::describe_damage(const MirrorCopy& copy, const std::string& cause) const {
  return {
      .cause = "mirror_damaged",
      .message = fmt::format("{} is passed over: {}", address_below(address_, copy.path()), cause),
      .remedy = "check the mirror's storage"};
}

}  // namespace gpurun
