#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {

/// The codes of some rows, column by column.
struct ColumnBlock {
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
class PackedBlock {
 public:
  void pack(const ColumnBlock& block);
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(words_).first(used_));
  }

  /// Where to put the start of a block of `bytes`, in order to unpack its first `columns`.
  std::span<std::byte> room_for(std::size_t rows, std::size_t columns, std::size_t bytes);
  void unpack(ColumnBlock& block) const;

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }

 private:
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t used_ = 0;             ///< Of the words.
  std::vector<std::int32_t> words_;  ///< For each column: its decimals, then its values.
};

/// A step that is taken for every block of codes; see `PipelineStage`.
struct BlockStage {
  bool in_order = true;
  std::function<void(int worker, const ColumnBlock&)> run;
};

/// A table's cells as `ColumnProfile` codes them, written once and read many times. Beyond a few
/// megabytes they lie on disk, so that memory does not grow with the data.
class ParsedColumns {
 public:
  explicit ParsedColumns(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void append(const PackedBlock& packed);
  void clear();
  [[nodiscard]] std::int64_t rows() const { return rows_; }

  /// Calls `visit` for each block in order, with its first `columns` alone.
  void for_each(std::size_t columns, const std::function<void(const ColumnBlock&)>& visit) const;
  /// Takes the whole blocks through `stages` on up to `pipeline_workers(context.threads)` threads.
  void run_stages(std::span<const BlockStage> stages, const PreparationContext& context,
                  std::string_view activity) const;

 private:
  struct Entry {
    std::int64_t first_row = 0;
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::size_t start = 0;  ///< Among all bytes.
    std::size_t bytes = 0;
  };
  void load(const Entry& entry, std::size_t columns, PackedBlock& packed, ColumnBlock& block) const;

  std::filesystem::path folder_;
  std::vector<Entry> entries_;
  std::int64_t rows_ = 0;
  std::size_t bytes_ = 0;
  std::vector<std::byte> first_bytes_;  ///< Of whole blocks; the file holds the rest.
  std::unique_ptr<TemporaryFile> file_;
};

/// About `wanted` of a column's values, from all over its `rows`, and its least and greatest.
class ValueSample {
 public:
  ValueSample(std::int64_t rows, std::int64_t wanted)
      : below_(rows <= wanted ? UINT64_MAX : UINT64_MAX / rows * wanted) {}

  /// Adds these of the `values`, but for NaN.
  void add(std::span<const double> values, std::span<const std::uint32_t> rows) {
    auto [count, least, greatest] = std::tuple(count_, least_, greatest_);
    for (const std::size_t row : rows) {
      const double value = values[row];
      if (std::isnan(value)) continue;
      // Steps of the golden ratio fall in with no period of the data.
      if (static_cast<std::uint64_t>(count++) * 0x9e3779b97f4a7c15U <= below_)
        values_.push_back(value);
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
    std::tie(count_, least_, greatest_) = std::tuple(count, least, greatest);
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// There must be a value.
  [[nodiscard]] std::vector<double> sorted() const {
    std::vector<double> values = values_;
    std::ranges::sort(values);
    if (values.front() > least_) values.insert(values.begin(), least_);
    if (values.back() < greatest_) values.push_back(greatest_);
    return values;
  }

 private:
  std::uint64_t below_;
  std::int64_t count_ = 0;
  double least_ = HUGE_VAL;
  double greatest_ = -HUGE_VAL;
  std::vector<double> values_;
};

}  // namespace gpurun
