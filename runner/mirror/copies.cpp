#include "runner/mirror/copies.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "runner/devices/system_file.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

/// In the order of `Kind`.
constexpr std::array kKindNames = {"sweep", "checkpoint", "stopped", "failed", "finished"};

/// The copy that a file below NAME belongs to. Whatever else is there is not gpurun's.
std::optional<MirrorCopy> copy_with(const std::string& file) {
  const std::vector<std::string_view> folders = split(file, '/');
  if (folders.size() < 3) return std::nullopt;
  const bool of_trial = is_trial_name(folders[1]);
  const std::vector<std::string_view> words = split(folders[of_trial ? 2 : 1], '-');
  if (words.size() != 4) return std::nullopt;
  const auto* kind = std::ranges::find(kKindNames, words[0]);
  if (kind == kKindNames.end()) return std::nullopt;
  MirrorCopy copy{.run = std::string(folders[0]),
                  .trial = std::string(of_trial ? folders[1] : ""),
                  .kind = static_cast<MirrorCopy::Kind>(kind - kKindNames.begin()),
                  .step = leading_number(words[1]).value_or(0),
                  .serial = leading_number(words[2]).value_or(0),
                  .tag = std::string(words[3])};
  if (!is_plain_path(copy.path()) || !file.starts_with(copy.path() + '/')) return std::nullopt;
  return copy;
}

}  // namespace

std::string MirrorCopy::path() const {
  return fmt::format("{}/{}{}{}-{:08}-{}-{}", run, trial, trial.empty() ? "" : "/",
                     kKindNames.at(static_cast<std::size_t>(kind)), step, serial, tag);
}

std::vector<MirrorCopy> copies_in(const FileSizes& files, const std::string& run) {
  std::map<std::string, MirrorCopy> by_path;
  for (const auto& [name, bytes] : files) {
    const std::string file = run.empty() ? name : run + '/' + name;
    const std::optional<MirrorCopy> found = copy_with(file);
    if (!found) continue;
    MirrorCopy& copy = by_path.try_emplace(found->path(), *found).first->second;
    if (file == copy.path() + '/' + kManifestFile && bytes > 0) copy.has_manifest = true;
  }
  std::vector<MirrorCopy> copies;
  copies.reserve(by_path.size());
  for (const auto& [path, copy] : by_path) copies.push_back(copy);
  std::ranges::sort(copies, std::ranges::greater(), &MirrorCopy::progress);
  return copies;
}

std::vector<MirrorCopy> replaced_copies(std::vector<MirrorCopy> copies, const MirrorCopy& newest,
                                        std::int64_t keep) {
  using Kind = MirrorCopy::Kind;
  std::ranges::sort(copies, std::ranges::greater(), &MirrorCopy::progress);
  std::set<std::int64_t> kept;
  std::vector<MirrorCopy> replaced;
  for (const MirrorCopy& copy : copies) {
    if (copy.trial != newest.trial) continue;
    bool stays = copy.has_manifest;
    if (stays && copy.progress() <= newest.progress() && copy.kind != Kind::finished) {
      if (copy.has_results()) {
        stays = copy.serial == newest.serial;
      } else {
        const std::int64_t version = copy.kind == Kind::sweep ? copy.serial : copy.step;
        stays = std::ssize(kept) < keep && kept.insert(version).second;
      }
    }
    if (!stays) replaced.push_back(copy);
  }
  return replaced;
}

bool is_plain_path(std::string_view path) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
  return !path.empty() && path.find_first_not_of(kPlain) == std::string_view::npos &&
         path.front() != '/' && path.front() != '.' && path.find("/.") == std::string_view::npos;
}

}  // namespace gpurun
