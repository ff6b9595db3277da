#pragma once

#include <string>
#include <string_view>

#include "trainer/data/dataset.h"

namespace gpurun {

/// What a store says about itself, as JSON: all of a `Dataset` but its rows and fingerprint. Of
/// `resolved`, only the keys that detection fills in are kept.
[[nodiscard]] std::string write_description(const Dataset& dataset);
/// The inverse, for text that `write_description` made.
[[nodiscard]] Dataset read_description(std::string_view json);

}  // namespace gpurun
