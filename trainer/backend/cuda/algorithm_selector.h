#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "common/core/algorithm_choices.h"
#include "trainer/backend/cuda/algorithm.h"
#include "trainer/backend/cuda/algorithm_cache.h"
#include "trainer/backend/cuda/algorithm_shortlist.h"
#include "trainer/backend/cuda/options.h"

namespace gpurun::cuda {

/// A matmul, or a pass of a convolution or of attention, that a library is asked to do.
struct Request {
  Library library;
  std::string operation;  ///< All that its algorithms depend on, but for the precision.
  bool bf16 = false;
  bool suits_tensor_cores = true;  ///< Not so a product with a vector.
  bool hot = false;                ///< As `Program::hot`.
  std::int64_t room = 0;           ///< The workspace that it may take.
  bool then_matmuls = false;  ///< If it declines, they do the work, and not the project's kernels.
};

struct Selection {
  Task task;
  std::string method;  ///< For the log and the profile.
};

/// Picks one of a library's algorithms for each operation, and says which and why.
///
/// It takes the first that works, with tensor cores if the precision is for them. For a hot
/// operation it takes what `prefer` was given, or else what the cache holds, or else the fastest.
class AlgorithmSelector {
 public:
  struct Services {
    std::function<double(const Task&)> time;
    /// Tells the user of a step down, the first time for each subject.
    std::function<void(const std::string& subject, const Notice&)> fall_back;
  };

  /// `options` must outlive it.
  AlgorithmSelector(const CudaOptions& options, DeviceInfo device, Services services);

  /// Runs the algorithms that it considers. Nothing if none works, which is a step down.
  [[nodiscard]] std::optional<Selection> select(const Request& request, Candidates candidates);

  /// Each line goes into the log once.
  void log(const std::string& line);

  void prefer(const AlgorithmChoices& choices) { preferred_ = choices; }
  /// For the hot operations since `start_over`.
  [[nodiscard]] const AlgorithmChoices& choices() const { return chosen_; }
  void start_over() { chosen_.clear(); }

 private:
  /// An algorithm, and how it came to be taken.
  struct Pick {
    AlgorithmShortlist::Entry entry;
    std::string reason;
  };

  [[nodiscard]] Pick pick_for_hot(const std::string& key, std::int64_t room,
                                  AlgorithmShortlist& shortlist, Pick first);
  [[nodiscard]] std::optional<Pick> fastest(AlgorithmShortlist& shortlist);

  const CudaOptions& options_;
  DeviceInfo device_;
  Services services_;
  AlgorithmCache cache_;
  AlgorithmChoices preferred_;
  AlgorithmChoices chosen_;
  std::set<std::string> logged_;
};

}  // namespace gpurun::cuda
