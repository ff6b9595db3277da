#include "trainer/data/arrays/array_inputs.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/core/units.h"
#include "trainer/data/refuse.h"

namespace gpurun {

InputShape input_shape_of(const ArrayReader& inputs, FirstLayer first_layer) {
  const std::vector<std::int64_t>& axes = inputs.header().shape;
  const std::int64_t values = inputs.header().row_values();
  if (first_layer == FirstLayer::embedding && axes.size() <= 2) {
    return {.kind = InputKind::tokens, .width = values};
  }
  if (first_layer == FirstLayer::conv1d && axes.size() <= 3) {
    const std::int64_t channels = axes.size() == 3 ? axes[2] : 1;
    return {.kind = InputKind::sequence, .width = values / channels, .channels = channels};
  }
  if (axes.size() <= 2) return {.kind = InputKind::vector, .channels = values};
  return {.kind = InputKind::image,
          .height = axes[1],
          .width = axes[2],
          .channels = axes.size() == 4 ? axes[3] : 1};
}

std::int32_t token_id(const ArrayReader& inputs, double value, std::int64_t vocabulary) {
  if (value < 0 || value >= static_cast<double>(vocabulary) || value != std::floor(value)) {
    refuse_data(inputs.where(),
                fmt::format("{} is no token id: the embedding takes whole numbers from 0 to {}",
                            value, format_count(vocabulary - 1)),
                "save token ids, or start the model with another layer");
  }
  return static_cast<std::int32_t>(value);
}

void check_array_inputs(const ArrayReader& inputs, const Preprocessing& preprocessing) {
  const InputShape& wanted = preprocessing.input;
  FirstLayer layer = FirstLayer::other;
  if (wanted.kind == InputKind::tokens) layer = FirstLayer::embedding;
  if (wanted.kind == InputKind::sequence) layer = FirstLayer::conv1d;
  InputShape found = input_shape_of(inputs, layer);
  found.vocabulary = wanted.vocabulary;
  if (found != wanted) {
    std::string axes = fmt::format("{}", wanted.width * wanted.channels);
    if (wanted.kind == InputKind::sequence) {
      axes = fmt::format("{}, {}", wanted.width, wanted.channels);
    } else if (wanted.kind == InputKind::image) {
      axes = fmt::format("{}, {}, {}", wanted.height, wanted.width, wanted.channels);
    }
    refuse_data(inputs.name(),
                fmt::format("the shape is {}, and the model is trained on [N, {}]",
                            inputs.header().shape_text(), axes),
                "save all inputs with the same axes");
  }
  const bool pixels = inputs.header().type.is_uint8();
  if (wanted.kind != InputKind::tokens && pixels != (preprocessing.encoding == Encoding::pixels)) {
    refuse_data(inputs.name(),
                fmt::format("these inputs are {}uint8, unlike those that the model is trained on; "
                            "only uint8 is divided by 255",
                            pixels ? "" : "not "),
                "save all inputs with the same dtype");
  }
}

void encode_next_input(ArrayReader& inputs, const Preprocessing& preprocessing,
                       std::span<std::byte> record) {
  const Encoding encoding = preprocessing.encoding;
  if (encoding == Encoding::pixels) {
    std::memcpy(record.data(), inputs.next_bytes().data(), record.size());
    return;
  }
  const std::span<const double> values = inputs.next_numbers();
  if (encoding == Encoding::floats) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      put_value(record, i, static_cast<float>(values[i]));
    }
    return;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    put_token(record, i, encoding, token_id(inputs, values[i], preprocessing.input.vocabulary));
  }
}

}  // namespace gpurun
