#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/store/temporary_file.h"
#include "trainer/data/table/survey/code_block.h"

namespace gpurun {

/// A step that is taken for every block of codes; see `Leg`.
struct BlockLeg {
  bool in_order = true;
  std::function<void(int worker, const CodeBlock&)> run;
};

/// A table's codes, written once and read many times. Beyond a few megabytes they lie on disk, so
/// that memory does not grow with the data.
class Codes {
 public:
  explicit Codes(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void append(const PackedCodes& packed);
  void clear();
  [[nodiscard]] std::int64_t rows() const { return rows_; }

  /// Calls `visit` for each block in order, with its first `columns` alone.
  void for_each(std::size_t columns, const std::function<void(const CodeBlock&)>& visit) const;
  /// Takes the whole blocks through `legs` on up to `relay_workers(context.threads)` threads.
  void relay(std::span<const BlockLeg> legs, const PreparationContext& context,
             std::string_view activity) const;

 private:
  struct Entry {
    std::int64_t first_row = 0;
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::size_t start = 0;  ///< Among all bytes.
    std::size_t bytes = 0;
  };
  void load(const Entry& entry, std::size_t columns, PackedCodes& packed, CodeBlock& block) const;

  std::filesystem::path folder_;
  std::vector<Entry> entries_;
  std::int64_t rows_ = 0;
  std::size_t bytes_ = 0;
  std::vector<std::byte> first_bytes_;  ///< Of whole blocks; the file holds the rest.
  std::unique_ptr<TemporaryFile> file_;
};

}  // namespace gpurun
