#pragma once

#include <cstdint>
#include <span>

#include "trainer/data/arrays/array_reader.h"
#include "trainer/data/preprocessing.h"

// The rows of an array as a model's inputs.
namespace gpurun {

/// How the axes after the first are read. The vocabulary is left at 0.
[[nodiscard]] InputShape input_shape_of(const ArrayReader& inputs, FirstLayer first_layer);
/// Refuses a value of the row last read that is no id below `vocabulary`.
[[nodiscard]] std::int32_t token_id(const ArrayReader& inputs, double value,
                                    std::int64_t vocabulary);
/// Refuses an array of another shape or kind of element.
void check_array_inputs(const ArrayReader& inputs, const Preprocessing& preprocessing);
void encode_next_input(ArrayReader& inputs, const Preprocessing& preprocessing,
                       std::span<std::byte> record);

}  // namespace gpurun
