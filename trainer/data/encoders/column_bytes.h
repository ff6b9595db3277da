#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gpurun {

struct Preprocessing;

/// The part of a record's input that comes from one column of a table.
struct ColumnBytes {
  struct Stretch {
    std::size_t first = 0;
    std::size_t size = 0;
  };
  std::string name;
  std::vector<Stretch> stretches;
};

/// Of each feature's column, in their order; none for a model that takes no features.
[[nodiscard]] std::vector<ColumnBytes> column_bytes(const Preprocessing& preprocessing);

}  // namespace gpurun
