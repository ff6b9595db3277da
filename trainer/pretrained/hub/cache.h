#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace gpurun::hub {

/// One model's part of huggingface_hub's cache. The names that it is given have been checked.
class Cache {
 public:
  using Path = std::filesystem::path;

  Cache(Path root, const std::string& repository);

  [[nodiscard]] const Path& root() const { return root_; }
  [[nodiscard]] Path snapshot(const std::string& commit) const;
  [[nodiscard]] Path blob(const std::string& hash) const;
  [[nodiscard]] Path lock(const std::string& hash) const;
  /// A file that holds the commit which a branch or tag had when it was last asked about.
  [[nodiscard]] Path ref(const std::string& revision) const;
  /// An empty file, which says that the commit has no such file.
  [[nodiscard]] Path absence(const std::string& commit, const std::string& file) const;
  /// The same on a mirror's bare 404. That may change, so Python is not told.
  [[nodiscard]] Path not_found(const std::string& commit, const std::string& file) const;

  /// Empty unless the revision's snapshot is there.
  [[nodiscard]] std::string commit_of(const std::string& revision) const;
  [[nodiscard]] bool is_writable() const;

  /// Makes the folders that a commit needs.
  void prepare(const std::string& commit) const;
  /// Writes a ref or one of the empty files, if it can. They only save questions.
  void note(const std::string& commit, const Path& path, const std::string& content = "") const;
  /// Runs `action`, and gives its errors the remedy for a cache that is full or read-only.
  void write(const std::function<void()>& action) const;

 private:
  Path root_;
  Path folder_;
};

/// Whether what a ref or a `not_found` says is less than a day old.
[[nodiscard]] bool is_recent(const std::filesystem::path& note);
/// Has it count as recent for another hour.
void postpone(const std::filesystem::path& note);

}  // namespace gpurun::hub
