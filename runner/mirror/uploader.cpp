#include "runner/mirror/uploader.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/units.h"
#include "common/text/error_text.h"
#include "runner/mirror/staging.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/run_files.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kLookInterval = 500ms;
constexpr std::chrono::milliseconds kLongestPause = 1min;
constexpr auto kSlowAfter = 5s;
constexpr int kLastTries = 3;
/// So many transfers in a row are not cut by chance.
constexpr int kMostCuts = 5;

/// The transfer in hand is no longer wanted.
struct Abandoned {};

}  // namespace

Uploader::Uploader(Task task)
    : task_(std::move(task)),
      store_(open_mirror_store(task_.address, [this] { check_transfer(); })),
      thread_(thread_without_signals([this] { serve(); })) {}

Uploader::~Uploader() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  woken_.notify_all();
  thread_.join();
}

std::vector<Notice> Uploader::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

void Uploader::end() {
  const std::scoped_lock lock(mutex_);
  ending_ = true;
  woken_.notify_all();
}

std::string Uploader::last_failure() const {
  const std::scoped_lock lock(mutex_);
  return last_failure_;
}

std::optional<MirrorCopy> Uploader::furthest() const {
  const std::scoped_lock lock(mutex_);
  return furthest_;
}

void Uploader::serve() {
  std::chrono::milliseconds pause = kLookInterval;
  for (int cuts = 0, last_tries = 0; !closing_;) {
    const bool has_ended = ending_;
    std::optional<std::string> failure;
    try {
      if (copy_all(has_ended) && has_ended) {
        outcome_ = Outcome::complete;
        return;
      }
      cuts = 0;
    } catch (const Abandoned&) {
      continue;
    } catch (const TransferCut&) {
      if (++cuts >= kMostCuts) failure = "rclone is killed again and again";
    } catch (const Error& error) {
      failure = with_place(error.diagnoses().front());
    } catch (const std::exception& error) {
      failure = error.what();
    }
    if (failure) note_failure(*failure);
    if (failure && has_ended && ++last_tries == kLastTries) {
      outcome_ = outcome_ == Outcome::pruning ? Outcome::complete : Outcome::failed;
      return;
    }
    pause = failure && !has_ended ? std::min(2 * pause, kLongestPause) : kLookInterval;
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, pause, [&] { return closing_ || ending_ != has_ended; });
  }
}

/// Returns whether the mirror has all that was due.
bool Uploader::copy_all(bool has_ended) {
  busy_since_ = Clock::now();
  in_hand_.reset();
  // After a failure this finds out cheaply whether the mirror is back, and what has arrived.
  if (!is_surveyed_) survey();
  is_surveyed_ = false;
  bool has_all = true;
  std::exception_ptr failure;
  for (const MirrorCopy& copy : find_due(has_ended)) {
    try {
      has_all = upload(copy, has_ended) && has_all;
    } catch (const Error& error) {
      // A checkpoint that the disk has spoilt is no reason to leave the other copies out.
      if (error.fault() != Fault::invalid_data) throw;
      failure = std::current_exception();
    }
  }
  in_hand_.reset();
  if (has_ended && has_all && !failure) outcome_ = Outcome::pruning;
  prune();
  is_surveyed_ = true;
  if (failure) std::rethrow_exception(failure);
  return has_all;
}

void Uploader::survey() {
  const std::string& run = task_.link.run;
  std::vector<MirrorCopy> found;
  if (store_->has(run)) found = copies_in(store_->list(run), run);
  for (const MirrorCopy& copy : found) serial_ = std::max(serial_, copy.serial);
  if (known_) {
    std::set<std::string> own;
    for (const MirrorCopy& copy : *known_) own.insert(copy.path());
    std::erase_if(found, [&](const MirrorCopy& copy) { return !own.contains(copy.path()); });
  }
  const bool is_first = !std::exchange(known_, std::move(found));
  note_copies();
  const auto saved = std::ranges::find_if(*known_, [](const MirrorCopy& copy) {
    return copy.has_manifest && copy.trial.empty() && copy.kind == MirrorCopy::Kind::checkpoint;
  });
  if (is_first && !task_.was_restored && saved != known_->end() &&
      saved->step > CheckpointFolder(task_.folder.path()).newest_step()) {
    warn_once({.cause = "mirror_ahead",
               .message = fmt::format("the mirror has this run at step {}, which is further than "
                                      "its folder; that copy stays until the run has passed it",
                                      format_count(saved->step)),
               .remedy = "to go on from there, stop the run, remove its folder and run it again"});
  }
}

std::vector<MirrorCopy> Uploader::find_due(bool has_ended) {
  std::vector<MirrorCopy> due;
  const auto offer = [&](const std::string& trial, std::optional<MirrorCopy> copy) {
    if (!copy) return;
    copy->run = task_.link.run;
    copy->trial = trial;
    if (!is_there(*copy)) due.push_back(std::move(*copy));
  };
  const fs::path folder = task_.folder.path();
  if (!is_sweep_folder(folder)) {
    offer("", checkpoint_in(folder));
    if (has_ended) offer("", results_in(folder));
    return due;
  }
  for (const fs::path& entry : list_folder(folder)) {
    const std::string trial = entry.filename();
    if (!is_trial_name(trial) || !is_plain_path(trial)) continue;
    std::error_code ignored;
    const fs::file_time_type time = fs::last_write_time(entry / run_files::kSummary, ignored);
    if (settled_.contains(trial) && settled_[trial] == time) continue;
    const bool is_live = RunFolder::is_live(entry);
    const std::size_t before = due.size();
    offer(trial, checkpoint_in(entry));
    if (!is_live) offer(trial, results_in(entry));
    if (!is_live && due.size() == before) settled_[trial] = time;
  }
  // No trial can be found without the sweep's own files, but those change little until its end.
  const bool opens = !has_sweep_ && !due.empty();
  if (opens || has_ended) offer("", sweep_in(folder));
  // A host that is about to go must get its checkpoints out first.
  std::ranges::stable_sort(due, {}, [&](const MirrorCopy& copy) {
    return copy.trial.empty() ? (opens ? 0 : 3) : (copy.has_results() ? 2 : 1);
  });
  return due;
}

bool Uploader::is_there(const MirrorCopy& copy) const {
  return std::ranges::any_of(*known_, [&](const MirrorCopy& known) {
    return known.has_manifest && known.tag == copy.tag && known.step == copy.step &&
           known.kind == copy.kind && known.trial == copy.trial;
  });
}

/// False if the run has moved on, and the copy was not made.
bool Uploader::upload(MirrorCopy copy, bool has_ended) {
  const fs::path folder = task_.folder.path() / copy.trial;
  const bool is_checkpoint = copy.kind == MirrorCopy::Kind::checkpoint;
  // Other trials' copies may have taken long.
  if (const std::optional<MirrorCopy> now = is_checkpoint ? checkpoint_in(folder) : std::nullopt) {
    copy.step = now->step;
    copy.tag = now->tag;
  }
  // What failed uploads have left could fill the store.
  for (const MirrorCopy& old : std::vector(*known_)) {
    if (!old.has_manifest && old.trial == copy.trial && !ending_) remove(old);
  }
  upload_began_ = Clock::now();
  copy.serial = ++serial_;
  in_hand_ = copy;
  const StagingFolder stage(task_.folder);
  Manifest manifest{.place = RunPlace::of(task_.folder.path(), task_.numbered),
                    .unchecked = task_.link.unchecked};
  const StagingRules rules{.has_ended = copy.has_results() || (has_ended && !is_checkpoint),
                           .with_logs = task_.with_logs};
  if (!stage_copy(copy, folder, stage.path(), rules, manifest, [this] { check_transfer(); }))
    return false;

  known_->push_back(copy);
  store_->upload(stage.path(), copy.path(), manifest.files);
  // The user's settings for rclone, such as a filter, may have it skip a file and say nothing.
  const FileSizes arrived = store_->list(copy.path());
  for (const auto& [file, bytes] : manifest.files) {
    if (arrived.contains(file) && arrived.at(file) == bytes) continue;
    throw Error({.fault = Fault::system, .cause = file + " has not arrived there whole"});
  }
  in_hand_.reset();  // So little is left that it is worth finishing.
  const std::string text = write_manifest(manifest);
  write_atomically(stage.path() / kManifestFile, text);
  store_->upload(stage.path(), copy.path(), {{kManifestFile, std::ssize(text)}});
  if (!store_->list(copy.path()).contains(kManifestFile))
    throw Error({.fault = Fault::system, .cause = "the manifest has not arrived there"});

  last_upload_ = Clock::now() - upload_began_;
  known_->back().has_manifest = true;
  has_sweep_ = has_sweep_ || copy.kind == MirrorCopy::Kind::sweep;
  to_prune_[copy.trial] = copy;
  note_copies();
  const std::scoped_lock lock(mutex_);
  told_.erase("mirror_failed");
  return true;
}

void Uploader::prune() {
  for (; !to_prune_.empty(); to_prune_.erase(to_prune_.begin())) {
    for (const MirrorCopy& old : replaced_copies(*known_, to_prune_.begin()->second, task_.keep)) {
      // What a run has to save at its end comes first.
      if (ending_ && !find_due(true).empty()) return;
      remove(old);
    }
  }
}

void Uploader::remove(const MirrorCopy& old) {
  try {
    store_->remove(old.path(), old.has_manifest ? kManifestFile : "");
  } catch (const Error& error) {
    warn_once({.cause = "mirror_not_pruned",
               .message = fmt::format("old copies cannot be removed from the mirror {}: {}",
                                      task_.address, with_place(error.diagnoses().front())),
               .remedy = "allow deleting there, or have the store expire them"});
  }
  std::erase_if(*known_, [&](const MirrorCopy& copy) { return copy.path() == old.path(); });
}

void Uploader::check_transfer() {
  // NOLINTBEGIN(bugprone-std-exception-baseclass)
  if (closing_) throw Abandoned{};
  if (!in_hand_ || in_hand_->kind != MirrorCopy::Kind::checkpoint || Clock::now() < next_look_)
    return;
  next_look_ = Clock::now() + kLookInterval;
  if (CheckpointFolder(task_.folder.path() / in_hand_->trial).newest_step() <= in_hand_->step)
    return;
  // Until the end an upload is always finished, or a slow mirror would never get one. Then too, if
  // the newer checkpoint would come too late.
  if (ending_ && std::max(last_upload_, Clock::now() - upload_began_) < task_.grace)
    throw Abandoned{};
  // NOLINTEND(bugprone-std-exception-baseclass)
  if (Clock::now() - busy_since_ < kSlowAfter) return;
  warn_once({.cause = "mirror_slow",
             .message = fmt::format("the mirror {} takes checkpoints more slowly than they are "
                                    "made; each upload takes the newest, and training goes on",
                                    task_.address),
             .remedy = "use a nearer store, or save less often with checkpoint.every"});
}

void Uploader::note_failure(const std::string& cause) {
  {
    const std::scoped_lock lock(mutex_);
    last_failure_ = cause;
  }
  if (ending_) return;  // The outcome will say it.
  warn_once({.cause = "mirror_failed",
             .message = fmt::format("cannot copy to the mirror {}: {}; training goes on, and it is "
                                    "tried again",
                                    task_.address, cause),
             .remedy = is_remote(task_.address) ? "check the remote with `rclone lsd`"
                                                : "check that folder and its disk"});
}

void Uploader::note_copies() {
  const std::scoped_lock lock(mutex_);
  furthest_.reset();
  for (const MirrorCopy& copy : *known_) {
    if (!copy.has_manifest || !copy.trial.empty()) continue;
    if (!furthest_ || copy.progress() > furthest_->progress()) furthest_ = copy;
  }
}

void Uploader::warn_once(Notice warning) {
  const std::scoped_lock lock(mutex_);
  if (told_.insert(warning.cause).second) warnings_.push_back(std::move(warning));
}

}  // namespace gpurun
