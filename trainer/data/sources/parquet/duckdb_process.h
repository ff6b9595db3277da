#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"

namespace gpurun {

/// DuckDB's program. Its library is large, few distributions have it, and conda's build needs a
/// later C++ library than theirs; a program needs none of that, and a damaged file cannot crash
/// gpurun. Messages name `file`.
class DuckDbProcess {
 public:
  explicit DuckDbProcess(const std::string& file);
  DuckDbProcess(const DuckDbProcess&) = delete;
  DuckDbProcess& operator=(const DuckDbProcess&) = delete;
  ~DuckDbProcess();

  void send(std::string_view statements, const std::string& file);
  /// The next line of its output, valid until the next call. Nothing once it has ended.
  std::optional<std::string_view> next_line(const std::string& file);
  /// The first that it has reported, if any.
  [[nodiscard]] std::string error() const;

 private:
  /// False once the program has closed its output.
  bool receive(const std::string& file);

  Descriptor input_;
  Descriptor output_;
  Descriptor errors_;
  pid_t child_ = -1;
  std::string buffer_;
  std::size_t at_ = 0;
};

}  // namespace gpurun
