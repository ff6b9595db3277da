#include "trainer/data/encoders/column_bytes.h"

#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {

std::vector<ColumnBytes> column_bytes(const Preprocessing& preprocessing) {
  std::vector<ColumnBytes> columns;
  std::size_t value = 0;
  std::size_t slot = preprocessing.format().values * sizeof(float);
  for (const Feature& feature : preprocessing.features) {
    if (columns.empty() || columns.back().name != feature.column)
      columns.push_back({feature.column});
    std::size_t& first = feature.category() ? slot : value;
    const std::size_t size =
        feature.category() ? sizeof(std::int32_t) : feature.values() * sizeof(float);
    columns.back().stretches.push_back({first, size});
    first += size;
  }
  return columns;
}

}  // namespace gpurun
