#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <filesystem>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/protocol/channel.h"
#include "common/protocol/messages.h"
#include "trainer/train/training.h"
#include "trainer/worker/held_signal.h"

namespace gpurun {

/// A worker's line to the supervisor, through the agent's socket. A thread of its own does the
/// talking, so training never waits for it; that thread ends the process if the agent goes away.
/// Make and use the link on the training thread.
class SupervisorLink final : public TrainingObserver {
 public:
  SupervisorLink(const std::filesystem::path& socket, int rank);
  /// Delivers what is still queued.
  ~SupervisorLink() override;

  [[nodiscard]] Assignment await_assignment();
  /// From now on, heartbeats carry this communicator's count of collectives.
  void count_collectives_of(std::shared_ptr<const Communicator> communicator);
  /// Sends the frame at once, after all that was reported before it.
  void send(Frame frame);
  /// Returns once the news has left this process, so that a crash cannot lose it.
  void reach(Stage stage);
  /// Likewise, for all that has been reported.
  void flush();

  void ready() override;
  void progress(const Progress& progress) override;
  void measured(const MetricsRecord& measurement) override;
  void save(SavedFile file, std::string piece) override;
  void await_saving() override;
  void saved(CheckpointEnd end) override;
  void fetch(const std::string& tensor, std::int64_t first, std::span<float> values) override;
  void fell_back(const Notice& notice) override;
  [[nodiscard]] bool stop_requested() override { return stop_.load(std::memory_order_relaxed); }

 private:
  /// The next of the frames that the supervisor sends in answer to this worker.
  [[nodiscard]] Frame await_answer();
  void talk();
  void take(Frame frame);
  /// Sends what the training thread has left. Returns whether the link is being closed.
  bool send_reports();
  /// Is ready once all that has been reported has left this process.
  [[nodiscard]] std::future<void> start_flush();
  void wake() const;

  int rank_;
  Channel channel_;  ///< Only `thread_` uses it and the next two.
  HeldSignal held_signal_;
  std::chrono::steady_clock::time_point logged_;
  Descriptor wake_;
  clockid_t training_clock_{};
  std::atomic<bool> stop_ = false;
  bool stepped_ = false;  ///< Only the training thread uses it and the next.
  std::future<void> piece_sent_;

  std::mutex mutex_;  ///< Guards the members below.
  std::condition_variable heard_;
  std::optional<Frame> answer_;
  std::int64_t pieces_in_flight_ = 0;
  std::shared_ptr<const Communicator> communicator_;
  std::optional<Progress> progress_;
  std::vector<MetricsRecord> measurements_;
  std::vector<Frame> frames_;
  std::vector<std::promise<void>> flushes_;
  bool ready_ = false;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace gpurun
