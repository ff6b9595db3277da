#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/sources/for_each_file.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {

/// Writes a store of image files. It decodes a few megabytes of records at a time, on all threads.
class ImageWriter {
 public:
  /// As `begin_store`. `preprocessing` and `context` must outlive this.
  ImageWriter(const std::filesystem::path& store, const Preprocessing& preprocessing,
              const RowCounts& counts, const PreparationContext& context, Dataset& dataset);

  /// Returns the room for the row's target, which is valid until the next call.
  std::span<std::byte> add(std::string path, Split split);
  /// The room for that row's further fields, which is valid as long.
  [[nodiscard]] std::span<std::byte> further() { return std::span(records_).last(further_bytes_); }
  /// Refuses the files that could not be decoded; else adds warnings and publishes the store.
  void finish(Dataset& dataset);

 private:
  void flush();

  const PreparationContext& context_;
  const Preprocessing& preprocessing_;
  std::int64_t input_bytes_;
  std::int64_t further_bytes_;
  std::int64_t target_bytes_;
  StoreWriter writer_;
  std::int64_t total_;
  std::int64_t done_ = 0;
  std::int64_t blank_ = 0;
  std::string first_blank_;
  ProblemList problems_;

  // The rows that wait to be decoded.
  std::vector<std::string> paths_;
  std::vector<Split> splits_;
  std::vector<std::byte> targets_;
  std::vector<std::byte> records_;
};

}  // namespace gpurun
