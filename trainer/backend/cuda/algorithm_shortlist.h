#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/core/notice.h"
#include "trainer/backend/cuda/algorithm.h"

namespace gpurun::cuda {

/// Finds out which of an operation's algorithms work, trying no more of them than it must.
class AlgorithmShortlist {
 public:
  struct Limits {
    std::int64_t room = 0;  ///< Of workspace.
    bool deterministic = true;
    bool tensor_cores = false;  ///< Algorithms that use them come first.
  };

  /// An algorithm that has been planned within the limits, and queued once. That is when a library
  /// loads its code, and it may refuse only then.
  struct Entry {
    std::string name;
    bool tensor_cores = false;
    PlannedAlgorithm plan;
  };

  AlgorithmShortlist(Candidates candidates, Limits limits);

  /// The first so many that work.
  [[nodiscard]] std::vector<Entry> first(std::size_t count);
  [[nodiscard]] std::optional<Entry> named(const std::string& name);
  /// The first that works in the library's own order, whether or not it uses tensor cores.
  [[nodiscard]] std::optional<Entry> library_default();

  /// Why none of those tried works, or none with tensor cores: a message and a remedy.
  [[nodiscard]] Notice obstacle(bool of_tensor_cores) const;
  /// What the library has said so far.
  [[nodiscard]] std::vector<std::string> refusals() const;

 private:
  struct Trial {
    Algorithm algorithm;
    bool done = false;
    std::optional<Entry> entry;
    std::int64_t wanted_bytes = 0;  ///< If that is why it does not work.
    std::string refusal;            ///< Likewise.
  };

  const std::optional<Entry>& attempt(Trial& trial) const;

  Limits limits_;
  std::string refusal_;
  std::vector<Trial> trials_;
};

}  // namespace gpurun::cuda
