#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "common/core/descriptor.h"

namespace gpurun {

/// A pipe or terminal, which gives each byte once. Its latest bytes are kept, so that its format
/// can be detected before it is read through, and several readers can go in step. One thread reads
/// it.
class PipeInput {
 public:
  static constexpr std::size_t kKeptBytes = 20U << 20U;

  /// Every opening of the same pipe in this process gives the same object.
  [[nodiscard]] static std::shared_ptr<PipeInput> of(Descriptor file, const struct stat& status);
  explicit PipeInput(Descriptor file) : file_(std::move(file)) {}

  /// Some of the bytes from `offset` on; none at the end. `name` is for errors.
  std::size_t read_at(std::size_t offset, std::span<char> buffer, const std::string& name);
  /// Whether bytes from `offset` on, or the end, come within `timeout`.
  [[nodiscard]] bool has_data(std::size_t offset, std::chrono::milliseconds timeout) const;

 private:
  std::size_t take(std::span<char> buffer, const std::string& name);

  Descriptor file_;
  std::string kept_;  ///< The last of those that are taken.
  std::size_t taken_ = 0;
  bool ended_ = false;
};

/// "-" and "/dev/stdin"
[[nodiscard]] bool is_standard_input(const std::filesystem::path& path);
/// For messages: the path, or "standard input".
[[nodiscard]] std::string name_of_input(const std::filesystem::path& path);
/// Refuses a pipe or device, for a caller that reads its file more than once.
void require_regular_file(const std::filesystem::path& path);

/// The bytes of a file from its start, unpacked if it is gzip, whatever its name.
///
/// The file may be a pipe or standard input. That too can be opened again and again, and read from
/// its start, until one stream has gone beyond `PipeInput::kKeptBytes`.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  /// Fills `buffer`, or less of it at the end. A gzip file that is cut or corrupt is an error.
  std::size_t read(std::span<char> buffer);
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_gzip() const { return gzip_ != nullptr; }
  [[nodiscard]] bool is_pipe() const { return pipe_ != nullptr; }
  /// Null unless it is one.
  [[nodiscard]] const std::shared_ptr<PipeInput>& pipe() const { return pipe_; }
  /// How far the file has been read, and its size: both before unpacking. A pipe has the size 0.
  [[nodiscard]] std::int64_t position() const { return static_cast<std::int64_t>(offset_); }
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  struct Gzip;
  std::size_t read_file(std::span<char> buffer);
  std::size_t unpack(std::span<char> buffer);

  std::string name_;
  Descriptor file_;
  std::shared_ptr<PipeInput> pipe_;  ///< In place of `file_`.
  std::size_t offset_ = 0;
  std::int64_t size_ = 0;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace gpurun
