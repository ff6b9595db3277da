#include "trainer/data/preprocessing.h"

namespace gpurun {

RecordFormat Preprocessing::format() const {
  RecordFormat format{.encoding = encoding};
  if (features.empty()) format.values = input.height * input.width * input.channels;
  for (const Feature& feature : features) {
    if (feature.type == ColumnType::number) {
      format.values += feature.flagged ? 2 : 1;
    } else {
      ++format.slots;
      format.width += std::ssize(feature.categories) + 1;
    }
  }
  format.width += format.values;
  return format;
}

}  // namespace gpurun
