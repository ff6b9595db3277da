#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/split.h"
#include "trainer/data/store/hash.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {

/// Raise this when the file's layout changes, or what a reader makes of the same source.
inline constexpr std::int64_t kStoreVersion = 8;

using RowCounts = std::array<std::int64_t, kSplits.size()>;

/// Writes a store: a header, the inputs and the targets of each split, and a description.
/// Nothing appears under the store's name before `finish`.
class StoreWriter {
 public:
  /// The room for one row, valid until the next row is asked for. All of it must be set.
  struct Row {
    std::span<std::byte> input;
    std::span<std::byte> target;
  };

  /// A split may end with fewer rows than its capacity.
  StoreWriter(std::filesystem::path store, const RecordFormat& format, const RowCounts& capacity);

  /// Rows of different splits may alternate.
  Row add_row(Split split);
  /// Whole rows, end to end.
  void add_rows(Split split, std::span<const std::byte> inputs, std::span<const std::byte> targets);
  /// `description` is the dataset less its rows and fingerprint. The warnings of `check_data` are
  /// added to it.
  void finish(const Dataset& description);

 private:
  struct Section {
    std::int64_t start = 0;
    std::int64_t written = 0;
    std::int64_t sent = 0;  ///< How much of that the disk has been given.
    std::vector<std::byte> pending;
    Hash hash;
  };
  std::span<std::byte> extend(Section& section, std::int64_t bytes);
  void append(Section& section, std::span<const std::byte> bytes);
  void write(Section& section, std::span<const std::byte> bytes);
  void flush(Section& section);

  std::filesystem::path store_;
  TemporaryFile file_;
  RecordFormat format_;
  RowCounts capacity_;
  RowCounts rows_{};
  std::array<Section, 2 * kSplits.size()> sections_;
  std::int64_t end_ = 0;
};

/// Maps a store, and keeps the cache from removing it. `resolved` holds only what was detected.
/// A store that is missing, damaged or of another version is an error.
[[nodiscard]] Dataset read_store(const std::filesystem::path& store,
                                 Verify verify = Verify::content);

/// What a store says about itself, as JSON: all of a `Dataset` but its rows and fingerprint. Of
/// `resolved`, only the keys that detection fills in are kept. A preprocessing with a tokenizer
/// follows on a second line.
[[nodiscard]] std::string write_description(const Dataset& dataset);
/// The inverse, for text that `write_description` made.
[[nodiscard]] Dataset read_description(std::string_view json);

}  // namespace gpurun
