#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

struct zip;
struct zip_file;

namespace gpurun {

/// The parts of a workbook, by libzip. Each may be read once.
class ZipArchive {
 public:
  using Part = std::unique_ptr<zip_file, int (*)(zip_file*)>;

  /// Refuses an archive that unpacks to far more than its size, before it unpacks anything.
  explicit ZipArchive(const std::filesystem::path& file);

  /// Null if there is no such part.
  [[nodiscard]] Part open(const std::string& part);
  /// Some of its bytes; none at the end.
  std::size_t read(const Part& part, std::span<char> buffer);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// The share of all parts that has been read, times `size`.
  [[nodiscard]] std::int64_t position() const;
  [[noreturn]] void refuse_as_damaged(const std::string& detail) const;
  /// `bytes` is what it would give.
  [[noreturn]] void refuse_as_inflated(double bytes) const;

 private:
  std::string name_;
  std::int64_t size_;
  std::unique_ptr<zip, void (*)(zip*)> archive_{nullptr, nullptr};
  double stated_ = 0;  ///< The size of all parts, by the archive's directory.
  double unpacked_ = 0;
};

}  // namespace gpurun
