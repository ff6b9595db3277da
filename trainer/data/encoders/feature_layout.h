#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {

/// Where each feature lies in the part of a record that the features fill. That is its end, and all
/// of it unless tokens or pixels come first. All is in bytes.
struct FeatureLayout {
  struct Place {
    std::size_t first = 0;  ///< Of its values, or its slot.
    std::size_t size = 0;
    // For a bag.
    std::size_t weights = 0;
    std::size_t ids = 0;
    std::size_t terms = 0;
    std::int32_t first_id = 0;
  };

  explicit FeatureLayout(const Preprocessing& preprocessing);
  [[nodiscard]] BagPlace place_of_bag(std::size_t feature, std::span<std::byte> part) const;

  std::vector<Place> places;
  std::size_t bytes = 0;
};

}  // namespace gpurun
