#include "trainer/data/encoders/column_bytes.h"

#include "trainer/data/encoders/feature_layout.h"

namespace gpurun {

std::vector<ColumnBytes> column_bytes(const Preprocessing& preprocessing,
                                      const RecordFormat& format) {
  if (preprocessing.features.empty()) return {};
  std::vector<ColumnBytes> columns;
  const auto start = static_cast<std::size_t>(format.columns_offset());
  if (start > 0) columns.push_back({preprocessing.image.column, {{0, start}}});
  if (const auto& subwords = preprocessing.subwords) {
    columns.back().name = subwords->columns.front().name;
    if (subwords->takes_pairs()) columns.back().name += " + " + subwords->columns.back().name;
  }
  const FeatureLayout layout(preprocessing);
  for (std::size_t i = 0; i < layout.places.size(); ++i) {
    const std::string& name = preprocessing.features[i].column;
    const FeatureLayout::Place& place = layout.places[i];
    if (columns.empty() || columns.back().name != name) columns.push_back({name});
    std::vector<ColumnBytes::Stretch>& stretches = columns.back().stretches;
    stretches.push_back({start + place.first, place.size});
    if (place.terms == 0) continue;
    stretches.push_back({start + place.weights, place.terms * sizeof(float)});
    stretches.push_back({start + place.ids, place.terms * sizeof(std::uint16_t)});
  }
  return columns;
}

}  // namespace gpurun
