#include "trainer/train/gather.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace gpurun {

/// Each rank adds its own characters to the others' zeros.
std::string gather_texts(const std::string& own, Communicator& communicator) {
  std::vector<double> sizes(static_cast<std::size_t>(communicator.size()));
  const auto place = sizes.begin() + communicator.rank();
  *place = static_cast<double>(own.size());
  communicator.sum(sizes);
  std::vector<float> characters(static_cast<std::size_t>(std::reduce(sizes.begin(), sizes.end())));
  if (characters.empty()) return {};
  std::ranges::copy(
      own, characters.begin() + static_cast<std::ptrdiff_t>(std::reduce(sizes.begin(), place)));
  communicator.sum(characters);
  return {characters.begin(), characters.end()};
}

}  // namespace gpurun
