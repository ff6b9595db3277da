#include "trainer/state/slices.h"

#include <algorithm>

namespace gpurun {
std::vector<Slice> slices_of(const Parameter& parameter) {
  const std::int64_t unit = filter_floats(parameter);
  const std::int64_t most = std::max(kSliceBytes / std::int64_t{sizeof(float)} / unit * unit, unit);
  std::vector<Slice> slices;
  for (std::int64_t first = 0; first < parameter.count(); first += most) {
    slices.push_back({&parameter, first, std::min(most, parameter.count() - first)});
  }
  return slices;
}

}  // namespace gpurun
