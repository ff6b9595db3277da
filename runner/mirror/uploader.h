#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/core/notice.h"
#include "runner/job/run_folder.h"
#include "runner/mirror/copies.h"
#include "runner/mirror/manifest.h"

namespace gpurun {

/// Watches the folder of a run or sweep from a thread of its own, and copies to the mirror whatever
/// is newest each time that it is free. Nothing in the run ever waits for it.
class Uploader {
 public:
  struct Task {
    std::string address;  ///< Of NAME.
    FolderHandle folder;
    MirrorLink link;
    bool numbered = false;  ///< As in `RunPlace`.
    bool with_logs = false;
    bool was_restored = false;
    std::int64_t keep = 2;
    std::chrono::milliseconds grace{};  ///< The time that a stopped run gives the last upload.
  };
  /// Once the run has ended. While it is `pruning`, the mirror has all that it needs.
  enum class Outcome { working, pruning, complete, failed };

  explicit Uploader(Task task);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  /// Ends the transfer in hand.
  ~Uploader();

  /// Each cause comes once, and `mirror_failed` again after the mirror has worked in between.
  [[nodiscard]] std::vector<Notice> take_warnings();
  /// The run has written its last file. From now on the third failure is final.
  void end();
  [[nodiscard]] Outcome outcome() const { return outcome_; }
  [[nodiscard]] std::string last_failure() const;
  /// The furthest whole copy of the run or sweep itself that is known to be there.
  [[nodiscard]] std::optional<MirrorCopy> furthest() const;

 private:
  using Clock = std::chrono::steady_clock;

  void serve();
  [[nodiscard]] bool copy_all(bool has_ended);
  void survey();
  [[nodiscard]] std::vector<MirrorCopy> find_due(bool has_ended);
  [[nodiscard]] bool is_there(const MirrorCopy& copy) const;
  [[nodiscard]] bool upload(MirrorCopy copy, bool has_ended);
  void prune();
  void remove(const MirrorCopy& old);
  void check_transfer();
  void note_failure(const std::string& cause);
  void note_copies();
  void warn_once(Notice warning);

  const Task task_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> ending_ = false;
  std::atomic<Outcome> outcome_ = Outcome::working;

  // The thread's own.
  std::unique_ptr<MirrorStore> store_;
  /// Those that it has found at first, or begun itself. Any others are of a run that has resumed
  /// this one elsewhere, and are left alone.
  std::optional<std::vector<MirrorCopy>> known_;
  bool is_surveyed_ = false;
  std::int64_t serial_ = 0;
  bool has_sweep_ = false;
  std::map<std::string, MirrorCopy> to_prune_;  ///< The newest upload, by trial.
  /// Trials that had ended and were copied when their summaries had these times.
  std::map<std::string, std::filesystem::file_time_type> settled_;
  std::optional<MirrorCopy> in_hand_;
  Clock::time_point busy_since_;
  Clock::time_point next_look_;
  Clock::time_point upload_began_;
  Clock::duration last_upload_{};  ///< How long it took.

  mutable std::mutex mutex_;  ///< Guards the members below.
  std::condition_variable woken_;
  std::vector<Notice> warnings_;
  std::set<std::string> told_;
  std::string last_failure_;
  std::optional<MirrorCopy> furthest_;

  std::thread thread_;
};

}  // namespace gpurun
