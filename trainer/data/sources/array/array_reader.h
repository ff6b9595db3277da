#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "common/core/files.h"
#include "trainer/data/sources/byte_stream.h"

namespace gpurun {

/// The most values in one row of an array.
inline constexpr std::int64_t kWidestRow = 1 << 26;

/// The type of an array's elements.
struct ElementType {
  enum class Kind { boolean, signed_integer, unsigned_integer, real, bytes, unicode };
  Kind kind = Kind::real;
  std::int64_t size = 4;  ///< In bytes.
  bool big_endian = false;

  [[nodiscard]] bool is_text() const { return kind == Kind::bytes || kind == Kind::unicode; }
  [[nodiscard]] bool is_uint8() const { return kind == Kind::unsigned_integer && size == 1; }
};

/// What an NPY or IDX file says about its array. It has at least one row, of at least one value.
struct ArrayHeader {
  ElementType type;
  std::vector<std::int64_t> shape;
  bool fortran_order = false;
  std::int64_t bytes = 0;  ///< Of the header itself.

  [[nodiscard]] std::int64_t rows() const { return shape.front(); }
  [[nodiscard]] std::int64_t row_values() const;
  /// "[60000, 28, 28]"
  [[nodiscard]] std::string shape_text() const;
};

/// Reads up to the first element. The format is told by the content.
[[nodiscard]] ArrayHeader read_array_header(ByteStream& stream);

/// Reads an NPY or IDX array row by row, with the last axis varying fastest. A file that is
/// shorter or longer than its header says is an error.
class ArrayReader {
 public:
  /// An array in Fortran order is first copied into `scratch_folder`.
  ArrayReader(const std::filesystem::path& path, std::filesystem::path scratch_folder);

  [[nodiscard]] const ArrayHeader& header() const { return header_; }
  [[nodiscard]] const std::string& name() const { return stream_.name(); }
  /// The row last read, as "x.npy[17]".
  [[nodiscard]] std::string where() const;

  /// Each of these reads the next row; a span is valid until the next call.
  std::span<const char> next_bytes();
  /// Every value is finite and within the range of float32.
  std::span<const double> next_numbers();
  /// The first value as the name of a class.
  std::string next_label();

 private:
  [[noreturn]] void refuse_truncated(const std::string& found) const;
  void read_exactly(std::span<char> bytes);
  void copy_to_scratch();
  void load_block();
  void gather_block(std::int64_t rows);

  ByteStream stream_;
  ArrayHeader header_;
  std::filesystem::path scratch_folder_;
  std::int64_t row_bytes_;
  std::int64_t bytes_read_ = 0;
  std::int64_t row_ = 0;  ///< The next one.
  std::vector<char> block_;
  std::size_t block_used_ = 0;
  std::vector<double> numbers_;
  MappedFile fortran_;
};

}  // namespace gpurun
