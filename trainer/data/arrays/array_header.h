#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/source/byte_stream.h"

namespace gpurun {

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

}  // namespace gpurun
