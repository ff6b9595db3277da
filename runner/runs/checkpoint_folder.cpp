#include "runner/runs/checkpoint_folder.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/core/error.h"
#include "trainer/core/files.h"

namespace gpurun {

namespace fs = std::filesystem;

fs::path CheckpointFolder::path_of(std::int64_t step) const {
  return folder_ / fmt::format("step-{:08}.safetensors", step);
}

std::map<std::int64_t, fs::path> CheckpointFolder::by_step() const {
  std::map<std::int64_t, fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const std::int64_t step = std::strtoll(name.c_str() + name.find('-') + 1, nullptr, 10);
    if (step > 0 && entry->path() == path_of(step)) files[step] = entry->path();
  }
  return files;
}

std::int64_t CheckpointFolder::newest_step() const {
  const auto files = by_step();
  return files.empty() ? 0 : files.rbegin()->first;
}

std::optional<SoundCheckpoint> CheckpointFolder::load(std::vector<Notice>& warnings) const {
  remove_drafts(folder_);
  for (auto files = by_step(); !files.empty(); files.erase(std::prev(files.end()))) {
    const fs::path& path = files.rbegin()->second;
    // One that cannot be opened may well be whole, so that is an error and not damage.
    std::string bytes(MappedFile(path, Fault::invalid_job).text());
    try {
      TrainingState state = read_checkpoint_state(bytes, path.string());
      return SoundCheckpoint{std::move(bytes), std::move(state)};
    } catch (const Error& error) {
      if (error.fault() != Fault::invalid_data) throw;
      std::error_code ignored;
      fs::rename(path, fs::path(path) += ".damaged", ignored);
      warnings.push_back(
          {.cause = "checkpoint_damaged",
           .message = fmt::format(
               "{} is damaged: {}; {}", path.string(), error.diagnoses().front().cause,
               files.size() > 1 ? "going back to the one before it" : "training starts over"),
           .remedy = "check the disk; the file is kept, with .damaged added to its name"});
    }
  }
  return std::nullopt;
}

void CheckpointFolder::save(std::int64_t step, std::string_view bytes, std::int64_t keep) const {
  if (::mkdir(folder_.c_str(), 0777) != 0 && errno != EEXIST)
    throw_errno(folder_.string(), "create it");
  write_atomically(path_of(step), bytes);
  std::error_code ignored;
  for (auto files = by_step(); std::ssize(files) > keep && files.begin()->first < step;
       files.erase(files.begin())) {
    fs::remove(files.begin()->second, ignored);
  }
}

}  // namespace gpurun
