#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/notice.h"
#include "runner/job/job.h"
#include "runner/job/open_folder.h"
#include "runner/report/page/page.h"

namespace gpurun {

/// The folder of a run that is under way. A file that cannot be written there does not end the run,
/// whose result may still be saved; the first such failure is a warning.
class LiveFolder {
 public:
  /// `sequel` ends that warning, as in "training goes on".
  LiveFolder(OpenFolder folder, std::string sequel, std::function<void(const Notice&)> warn);

  [[nodiscard]] std::filesystem::path path() const { return folder_.path(); }

  /// Writes `job.yaml` and makes `logs/`, or throws.
  void prepare(const Job& job) const;

  void try_to(const std::function<void()>& write);
  /// No failure is warned of from now on.
  void fall_silent() { warn_ = nullptr; }
  /// Adds to a file that grows, such as a log.
  void append(const std::string& name, std::string_view text);
  /// Gives such a file a new start.
  void replace(const std::string& name, std::string_view text);

  /// Keeps the page current, and turns a request of `gpurun stop` into SIGTERM.
  void tick();

 private:
  OpenFolder folder_;
  std::string sequel_;
  std::function<void(const Notice&)> warn_;  ///< Empty once it has been called.
  std::map<std::string, Descriptor> growing_;
  PageWriter page_;
  std::chrono::steady_clock::time_point stop_check_due_;
};

}  // namespace gpurun
