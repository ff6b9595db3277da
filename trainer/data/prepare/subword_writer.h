#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {

/// Writes a store of a pretrained model's texts. It cuts a few megabytes of them into tokens at a
/// time, on all threads. The tokens wait in a file, since the longest row sets the records' size.
class SubwordWriter {
 public:
  /// As `begin_store`. `preprocessing` and `request` must outlive this.
  SubwordWriter(std::filesystem::path store, const Preprocessing& preprocessing,
                const RowCounts& counts, const DataRequest& request, const Dataset& dataset);

  /// `where` names the row. Returns the room for its target, which is valid until the next call.
  std::span<std::byte> add(std::span<const std::string_view> texts, std::string where, Split split);
  /// The room for that row's further fields, which is valid as long.
  [[nodiscard]] std::span<std::byte> further();
  /// Adds notices and warnings, and publishes the store.
  void finish(Dataset& dataset);

 private:
  struct Row {
    std::array<std::string, 2> texts;
    std::string where;
    Split split = Split::train;
    PackedTokens tokens;
  };
  struct Tally {
    std::int64_t cut = 0;    ///< Rows.
    std::int64_t empty = 0;  ///< Rows.
    std::int64_t tokens = 0;
    std::int64_t unknown = 0;  ///< Tokens.
  };

  void tokenize();
  void flush();
  void report(Dataset& dataset) const;

  std::filesystem::path store_;
  const Preprocessing& preprocessing_;
  const SubwordEncoder& encoder_;
  RowCounts counts_;
  const PreparationContext& context_;
  std::string where_;
  std::size_t target_values_;
  std::size_t further_values_;
  std::int64_t done_ = 0;
  std::int64_t longest_ = 0;
  std::array<Tally, kSplits.size()> tallies_;

  // The rows that wait to be cut into tokens.
  std::vector<Row> rows_;
  std::vector<std::int32_t> targets_;
  std::vector<std::int32_t> further_;
  std::size_t bytes_ = 0;

  /// For each row, as int32s: its split, the count of its ids, those, its targets and its further
  /// fields.
  TemporaryFile spill_;
  std::vector<std::int64_t> batch_ends_ = {0};
};

}  // namespace gpurun
