#include "trainer/data/preprocessing.h"

namespace gpurun {

std::int64_t Feature::values() const {
  if (type == ColumnType::category) return 0;
  std::int64_t count = flagged ? 2 : 1;
  for (const Cycle cycle : cycles) count += cycle == Cycle::week ? 7 : 2;
  return count;
}

RecordFormat Preprocessing::format() const {
  RecordFormat format{.encoding = encoding};
  if (features.empty()) format.values = input.height * input.width * input.channels;
  for (const Feature& feature : features) {
    format.values += feature.values();
    if (feature.type == ColumnType::category) {
      ++format.slots;
      format.width += std::ssize(feature.categories) + 1;
    }
  }
  format.width += format.values;
  return format;
}

}  // namespace gpurun
