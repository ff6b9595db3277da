#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "runner/mirror/store.h"

// A mirror holds NAME/RUN/COPY, and for a sweep's trials NAME/RUN/trial-NNN/COPY. A copy is written
// once, its manifest last, and never changed. Its name says enough to choose among them.
namespace gpurun {

inline constexpr const char* kManifestFile = "manifest.json";

struct MirrorCopy {
  /// The last three hold results, and no checkpoint.
  enum class Kind { sweep, checkpoint, stopped, failed, finished };

  std::string run;
  std::string trial;  ///< Empty for the run or sweep itself.
  Kind kind = Kind::checkpoint;
  std::int64_t step = 0;
  std::int64_t serial = 0;  ///< Later copies of a run have higher ones.
  std::string tag;          ///< From its content, so that two writers never share a name.
  bool has_manifest = false;

  /// As in "RUN/checkpoint-00001200-7-5f3a9c01".
  [[nodiscard]] std::string path() const;
  [[nodiscard]] bool has_results() const { return kind > Kind::checkpoint; }
  /// Of two copies, the greater has come further.
  [[nodiscard]] auto progress() const { return std::tuple(step, serial); }
};

/// Those among the files below NAME, or below NAME/`run`; the furthest first.
[[nodiscard]] std::vector<MirrorCopy> copies_in(const FileSizes& files,
                                                const std::string& run = "");

/// The copies that `newest` and the `keep` - 1 before it have replaced. They never include a
/// finished result, or a copy that has come further.
[[nodiscard]] std::vector<MirrorCopy> replaced_copies(std::vector<MirrorCopy> copies,
                                                      const MirrorCopy& newest, std::int64_t keep);

/// Whether every store can name it, and it leads nowhere but down and to nothing hidden.
[[nodiscard]] bool is_plain_path(std::string_view path);

}  // namespace gpurun
