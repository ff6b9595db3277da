#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/arrays/array_reader.h"
#include "trainer/data/preprocessing.h"

// The rows of an array as a model's inputs.
namespace gpurun {

/// How the axes after the first are read. The vocabulary is left at 0.
[[nodiscard]] Shape input_shape_of(const ArrayReader& inputs, FirstLayer first_layer,
                                   bool channels_first);
/// The axes of a row of the array that the model is trained on, with one for its channels.
[[nodiscard]] std::vector<std::int64_t> saved_axes(const Preprocessing& preprocessing);
/// Refuses a value of the row last read that is no id below `vocabulary`.
[[nodiscard]] std::int32_t token_id(const ArrayReader& inputs, double value,
                                    std::int64_t vocabulary);
/// Whether such elements mean to the model what those of its training array did.
[[nodiscard]] bool takes_type(const Preprocessing& preprocessing, const ElementType& type);
/// Refuses an array of another shape or kind of element.
void check_array_inputs(const ArrayReader& inputs, const Preprocessing& preprocessing);
/// Reads as many of the array's rows as make one record.
void encode_next_input(ArrayReader& inputs, const Preprocessing& preprocessing,
                       std::span<std::byte> record);

}  // namespace gpurun
