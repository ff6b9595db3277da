#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"

namespace gpurun {

/// Where predictions go. A regular file gets its name only once it is complete, so that a failure
/// or a signal leaves what was there before. Pipes and devices get each piece at once.
class OutputFile {
 public:
  /// An empty path, or "-", is standard output. It refuses a file that `is_input`.
  OutputFile(const std::filesystem::path& path,
             const std::function<bool(const std::filesystem::path&)>& is_input);

  /// False if the reader has gone.
  [[nodiscard]] bool write(std::string_view text);
  void finish();

  [[nodiscard]] bool is_terminal() const;

 private:
  [[nodiscard]] int descriptor() const;
  void open_unnamed();

  std::string name_;
  std::filesystem::path destination_;  ///< Empty unless `file_` is a file without a name.
  Descriptor file_;                    ///< None for standard output.
};

}  // namespace gpurun
