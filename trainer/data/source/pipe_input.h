#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "common/core/descriptor.h"

namespace gpurun {

/// A pipe or terminal, which gives each byte once. Its first bytes are kept until a reader has
/// passed them, so that its format can be detected before it is read through. One thread reads it.
class PipeInput {
 public:
  static constexpr std::size_t kKeptBytes = 20U << 20U;

  /// Every opening of the same pipe in this process gives the same object.
  [[nodiscard]] static std::shared_ptr<PipeInput> of(Descriptor file, const struct stat& status);
  explicit PipeInput(Descriptor file) : file_(std::move(file)) {}

  /// Some of the bytes from `offset` on; none at the end. `name` is for errors.
  std::size_t read_at(std::size_t offset, std::span<char> buffer, const std::string& name);

 private:
  std::size_t take(std::span<char> buffer, const std::string& name);

  Descriptor file_;
  std::string kept_;
  std::size_t taken_ = 0;
  bool ended_ = false;
};

}  // namespace gpurun
