#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gpurun {

/// The codes of some rows, column by column.
struct CodeBlock {
  std::int64_t first_row = 0;
  std::size_t rows = 0;
  std::vector<double> values;

  [[nodiscard]] std::span<double> column(std::size_t index) {
    return {values.data() + index * rows, rows};
  }
  [[nodiscard]] std::span<const double> column(std::size_t index) const {
    return {values.data() + index * rows, rows};
  }
};

/// A block in about half the room, and without loss. A column whose values are all 32-bit
/// integers over one power of ten, as most that were written in decimal are, is kept as those.
class PackedCodes {
 public:
  void pack(const CodeBlock& block);
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(words_).first(used_));
  }

  /// Where to put the start of a block of `bytes`, in order to unpack its first `columns`.
  std::span<std::byte> room_for(std::size_t rows, std::size_t columns, std::size_t bytes);
  void unpack(CodeBlock& block) const;

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }

 private:
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t used_ = 0;             ///< Of the words.
  std::vector<std::int32_t> words_;  ///< For each column: its decimals, then its values.
};

}  // namespace gpurun
