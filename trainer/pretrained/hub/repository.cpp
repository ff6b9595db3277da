#include "trainer/pretrained/hub/repository.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/error.h"
#include "common/core/paths.h"
#include "common/text/escape.h"
#include "trainer/pretrained/hub/download.h"

namespace gpurun::hub {

Repository::Repository(ModelName name, std::string where, Settings settings, OnProgress on_progress)
    : name_(std::move(name)),
      where_(std::move(where)),
      settings_(std::move(settings)),
      cache_(settings_.cache, name_.repository),
      client_(settings_, name_.repository, where_, std::move(on_progress)),
      commit_(cache_.commit_of(name_.revision)) {
  if (commit_.empty()) {
    if (settings_.offline) refuse_offline("this is no folder, and the model");
    commit_ = ask_for_commit(Patience::full);
    if (commit_.empty()) {
      throw Error(
          {Fault::invalid_job, where_,
           "this is no folder, and the hub has no such model or revision with a config.json",
           "check the spelling; if HF_ENDPOINT names a mirror, that may lack the model"});
    }
    update_ref();
  } else if (!is_commit(name_.revision) && !settings_.offline &&
             !is_recent(cache_.ref(name_.revision)) && cache_.is_writable()) {
    check_for_newer_commit();
  }
}

std::string Repository::ask_for_commit(Patience patience) {
  // Every answer about a file names its commit, and mirrors often serve nothing but files.
  return client_.look_up(name_.revision, "config.json", patience).commit;
}

void Repository::check_for_newer_commit() {
  std::string latest;
  try {
    latest = ask_for_commit(Patience::quick);
  } catch (const Error& error) {
    silence_ = error.diagnoses().front().cause;
  }
  if (latest == commit_) {
    update_ref();
  } else if (latest.empty()) {
    postpone(cache_.ref(name_.revision));
    remarks_.push_back({fmt::format("{} is taken from the cache, at commit {}: {}", where_, commit_,
                                    silence_.empty() ? "the hub no longer has it" : silence_),
                        "to do without the hub, set HF_HUB_OFFLINE=1 or name the commit"});
  } else {
    // The ref stays until the new files are here, so that a failed download costs no model.
    remarks_.push_back(
        {fmt::format("{} has moved from commit {} to {}", where_, commit_, latest),
         fmt::format("to keep the earlier one, write {}@{}", name_.repository, commit_)});
    commit_ = latest;
    moved_ = true;
  }
}

std::optional<RemoteFile> Repository::look_up(const std::string& file, bool needed) {
  const std::filesystem::path not_found = cache_.not_found(commit_, file);
  if (path_exists(cache_.absence(commit_, file))) return std::nullopt;
  if (!needed && is_recent(not_found)) return std::nullopt;
  if (needed && settings_.offline) refuse_offline(escape(file));

  std::optional<RemoteFile> remote;
  if (needed || client_.has_answered()) {
    remote = client_.look_up(commit_, file, Patience::full);
  } else if (!settings_.offline && silence_.empty()) {
    try {
      remote = client_.look_up(commit_, file, Patience::quick);
    } catch (const Error& error) {
      silence_ = error.diagnoses().front().cause;
    }
  }
  if (!remote && path_exists(not_found)) {
    if (!settings_.offline) postpone(not_found);
  } else if (!remote) {
    remarks_.push_back(
        {fmt::format("{} is used without {}, which is not in the cache: {}", where_, escape(file),
                     settings_.offline ? "HF_HUB_OFFLINE is set" : silence_),
         "if the model has that file, run it once where the hub can be reached"});
  } else if (remote->state == RemoteFile::State::present) {
    return remote;
  } else {
    const bool certain = remote->state == RemoteFile::State::absent;
    cache_.note(commit_, certain ? cache_.absence(commit_, file) : not_found);
  }
  return std::nullopt;
}

void Repository::download(const RemoteFile& file) {
  download_to_cache(file, client_, cache_, settings_);
}

void Repository::finish() const {
  if (moved_) update_ref();
}

void Repository::update_ref() const {
  if (!is_commit(name_.revision)) cache_.note(commit_, cache_.ref(name_.revision), commit_);
}

void Repository::refuse_offline(const std::string& what) const {
  throw Error({Fault::missing_resource, where_,
               fmt::format("{} is not in the cache {}, and HF_HUB_OFFLINE forbids a download", what,
                           cache_.root().string()),
               "unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE, or fetch the model on a host that "
               "has a network, and share its cache"});
}

}  // namespace gpurun::hub
