#include "trainer/data/encoders/feature_layout.h"

namespace gpurun {

FeatureLayout::FeatureLayout(const Preprocessing& preprocessing) {
  if (preprocessing.features.empty()) return;
  const RecordFormat format = preprocessing.format();
  bytes = format.input_bytes() - format.columns_offset();
  std::size_t value = 0;
  std::size_t slot = format.columns().values * sizeof(float);
  std::size_t weight = format.columns().input_bytes();
  std::size_t id = weight + format.further.terms * sizeof(float);
  std::int32_t first_id = 1;
  for (const Feature& feature : preprocessing.features) {
    std::size_t& first = feature.category() ? slot : value;
    const std::size_t size =
        feature.category() ? sizeof(std::int32_t) : feature.values() * sizeof(float);
    const std::size_t terms = feature.bag() ? feature.bag()->length : 0;
    places.push_back({first, size, weight, id, terms, first_id});
    first += size;
    weight += terms * sizeof(float);
    id += terms * sizeof(std::uint16_t);
    if (feature.bag()) first_id += feature.bag()->terms.size();
  }
}

BagPlace FeatureLayout::place_of_bag(std::size_t feature, std::span<std::byte> part) const {
  const Place& place = places[feature];
  return {part.subspan(place.weights, place.terms * sizeof(float)),
          part.subspan(place.ids, place.terms * sizeof(std::uint16_t)), place.first_id};
}

}  // namespace gpurun
