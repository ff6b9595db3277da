#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/pretrained/hub/cache.h"
#include "trainer/pretrained/hub/client.h"
#include "trainer/pretrained/hub/names.h"
#include "trainer/pretrained/hub/remark.h"

namespace gpurun::hub {

/// One commit of a model on the hub. It decides when the cache is believed and the hub is asked.
class Repository {
 public:
  /// Finds the revision's commit. `where` names the model in errors.
  Repository(ModelName name, std::string where, Settings settings, OnProgress on_progress);

  [[nodiscard]] const ModelName& name() const { return name_; }
  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] std::filesystem::path snapshot() const { return cache_.snapshot(commit_); }
  [[nodiscard]] std::vector<Remark>& remarks() { return remarks_; }

  /// The hub's word on a file that the snapshot lacks; empty if the commit has none. Where the hub
  /// cannot say, that is an error for a `needed` file, and another counts as absent.
  [[nodiscard]] std::optional<RemoteFile> look_up(const std::string& file, bool needed);
  void download(const RemoteFile& file);
  /// Has the ref of a branch that has moved name the new commit.
  void finish() const;

 private:
  void update_ref() const;
  /// Empty if the hub has no such model or revision, and does not say which.
  [[nodiscard]] std::string ask_for_commit(Patience patience);
  void check_for_newer_commit();
  [[noreturn]] void refuse_offline(const std::string& what) const;

  ModelName name_;
  std::string where_;
  Settings settings_;
  Cache cache_;
  Client client_;
  std::string commit_;
  bool moved_ = false;
  std::string silence_;  ///< Why a quick question got no answer. No second one is then asked.
  std::vector<Remark> remarks_;
};

}  // namespace gpurun::hub
