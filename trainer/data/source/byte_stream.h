#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "trainer/core/descriptor.h"

namespace gpurun {

/// The bytes of a regular file from its start, unpacked if it is gzip, whatever its name.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  /// Fills `buffer`, or less of it at the end. A gzip file that is cut or corrupt is an error.
  std::size_t read(std::span<char> buffer);
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  struct Gzip;
  std::size_t read_file(std::span<char> buffer);
  std::size_t unpack(std::span<char> buffer);

  std::string name_;
  Descriptor file_;
  std::unique_ptr<Gzip> gzip_;
};

/// Refuses a file whose first bytes show a well-known format that gpurun does not read.
void refuse_foreign_format(std::string_view start, const std::string& name);

}  // namespace gpurun
