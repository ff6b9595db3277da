#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gpurun {

struct Preprocessing;
struct RecordFormat;

/// The part of a record's input that comes from one column of a table.
struct ColumnBytes {
  struct Stretch {
    std::size_t first = 0;
    std::size_t size = 0;
  };
  std::string name;
  std::vector<Stretch> stretches;
};

/// Of each column in records of `format`; none for a model that takes no features. The two texts of
/// a pair count as one.
[[nodiscard]] std::vector<ColumnBytes> column_bytes(const Preprocessing& preprocessing,
                                                    const RecordFormat& format);

}  // namespace gpurun
