#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/pretrained/hub/progress.h"
#include "trainer/pretrained/hub/remark.h"
#include "trainer/pretrained/hub/settings.h"

namespace gpurun {
namespace hub {
class Repository;
}

/// The files of a published model: those of a folder, or those of one commit on the hub, each
/// fetched into the cache when it is first asked for. One thread uses it at a time.
class ModelFiles {
 public:
  /// `source` is a folder, or else `owner/name[@revision]`.
  explicit ModelFiles(const std::string& source, hub::OnProgress on_progress = {},
                      const hub::Settings& settings = hub::settings_from_environment());
  ModelFiles(ModelFiles&&) noexcept;
  ModelFiles& operator=(ModelFiles&&) noexcept;
  ~ModelFiles();

  /// The source as it was given, for errors.
  [[nodiscard]] const std::string& where() const { return where_; }
  [[nodiscard]] bool is_of_hub() const { return repository_ != nullptr; }
  /// A source that gives these files again: `owner/name@commit`, or the folder's absolute path.
  [[nodiscard]] std::string pinned() const;

  /// A file that the model must have.
  [[nodiscard]] std::filesystem::path get(const std::string& name);
  /// The first of `names` that the model has. It is empty only if the model surely has none.
  [[nodiscard]] std::optional<std::filesystem::path> first_of(
      const std::vector<std::string>& names);
  /// A file that the model can do without. One that is not cached while the hub is out of reach
  /// counts as absent, with a remark.
  [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& name);
  /// Whether `find` would give it. Nothing is downloaded.
  [[nodiscard]] bool has(const std::string& name);

  /// Call it once all files are here. Until then, the cache keeps a branch that has moved at its
  /// earlier commit. Returns what the user should be told.
  [[nodiscard]] std::vector<hub::Remark> finish() const;

  /// What to do about one of these files if it turns out to be damaged.
  [[nodiscard]] std::string remedy_for_damage(const std::filesystem::path& file) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& name) const;
  [[nodiscard]] std::optional<std::filesystem::path> fetch(const std::string& name, bool needed);

  std::string where_;
  std::filesystem::path folder_;
  std::unique_ptr<hub::Repository> repository_;  ///< Null for a folder.
};

}  // namespace gpurun
