#pragma once

#include <poll.h>

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "common/core/clocks.h"
#include "runner/agent/data_messages.h"
#include "trainer/data/dataset.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {

/// The part of an agent that answers the requests in data_messages.h. What takes long runs on a
/// thread, which is left behind if the agent ends first.
class DataHandler {
 public:
  /// The dataset, or else why the host cannot prepare it.
  struct Finding {
    std::optional<Dataset> dataset;
    std::string obstacle;
  };

  /// False if the frame is not one of its requests.
  bool accept(Frame& frame);
  void watch(std::vector<pollfd>& watched) const;
  /// What there is to tell the supervisor. Throws if the host's own data is not the supervisor's,
  /// or the host cannot train.
  [[nodiscard]] std::optional<Frame> take_news();

  [[nodiscard]] bool busy() const { return busy_; }

 private:
  void begin(ProvideData request);
  void take(const DataChunk& chunk);
  void work(std::function<Finding()> task);
  void check_that_it_works();

  bool busy_ = false;
  std::string fingerprint_;
  std::future<Finding> finding_;
  std::chrono::nanoseconds worked_{};  ///< The CPU time of other threads, when it last grew.
  Stopwatch idle_;
  Descriptor done_;  ///< Hangs up when `finding_` is ready.
  std::shared_ptr<TemporaryFile> arriving_;
  std::int64_t arrived_ = 0;
  std::unique_ptr<TemporaryFile> weights_;
  std::optional<Dataset> dataset_;  ///< Keeps the cache from removing the store.
};

}  // namespace gpurun
