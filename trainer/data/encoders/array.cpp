#include "trainer/data/encoders/array.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <numeric>

#include "common/core/units.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// [channels, places] -> [places, channels]
template <typename Value>
void move_channels_last(std::span<std::byte> record, std::size_t channels) {
  std::vector<Value> planes(record.size() / sizeof(Value));
  std::memcpy(planes.data(), record.data(), record.size());
  const std::size_t places = planes.size() / channels;
  for (std::size_t c = 0; c < channels; ++c) {
    for (std::size_t place = 0; place < places; ++place)
      put_value(record, place * channels + c, planes[c * places + place]);
  }
}

/// The next row's values, as those of a record from `first` on.
void encode_values(ArrayReader& inputs, const Preprocessing& preprocessing, std::size_t first,
                   std::span<std::byte> record) {
  const Encoding encoding = preprocessing.encoding;
  if (encoding == Encoding::pixels) {
    const std::span<const char> bytes = inputs.next_bytes();
    std::memcpy(record.data() + first, bytes.data(), bytes.size());
    return;
  }
  const std::span<const double> values = inputs.next_numbers();
  const Shape& shape = preprocessing.input;
  if (const std::vector<Scaling>& scalings = preprocessing.array.scalings; !scalings.empty()) {
    const std::size_t run = preprocessing.array.channels_first ? shape.height * shape.width : 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Scaling& scaling = scalings[(first + i) / run % scalings.size()];
      put_value(record, first + i, static_cast<float>(scaling(values[i])));
    }
  } else if (encoding == Encoding::floats) {
    for (std::size_t i = 0; i < values.size(); ++i)
      put_value(record, first + i, static_cast<float>(values[i]));
  } else {
    for (std::size_t i = 0; i < values.size(); ++i)
      put_token(record, first + i, encoding, token_id(inputs, values[i], shape.vocabulary));
  }
}

/// For pixels, `ImageEncoder` completes it.
onnx::Port array_port(const Preprocessing& preprocessing,
                      const std::optional<onnx::Ints>& array_axes) {
  const Shape& shape = preprocessing.input;
  onnx::Port port{"inputs",
                  preprocessing.array.scalings.empty() ? onnx::Type::float32 : onnx::Type::float64,
                  saved_axes(preprocessing)};
  if (port.axes.size() > 1 && shape.channels == 1 && !preprocessing.array.channels_first)
    port.axes.pop_back();
  if (array_axes && std::reduce(array_axes->begin(), array_axes->end(), std::int64_t{1},
                                std::multiplies<>()) == shape.count())
    port.axes = *array_axes;
  if (shape.kind == ShapeKind::tokens) {
    port.type = onnx::Type::int64;
    port.meaning = fmt::format("token ids from 0 to {}", shape.vocabulary - 1);
  } else if (preprocessing.encoding != Encoding::pixels) {
    port.meaning = "values as they were trained on";
  }
  if (port.axes.size() > 1 && shape.channels > 1)
    port.meaning += preprocessing.array.channels_first ? ", channels first" : ", channels last";
  return port;
}

}  // namespace

std::vector<std::int64_t> saved_axes(const Preprocessing& preprocessing) {
  const Shape& shape = preprocessing.input;
  std::vector<std::int64_t> axes = {shape.width * shape.channels};
  if (shape.kind == ShapeKind::sequence) axes = {shape.width, shape.channels};
  if (shape.kind == ShapeKind::image) axes = {shape.height, shape.width, shape.channels};
  if (preprocessing.array.channels_first) {
    axes.pop_back();
    axes.insert(axes.begin(), shape.channels);
  }
  return axes;
}

Shape input_shape_of(const ArrayReader& inputs, FirstLayer first_layer, bool channels_first) {
  std::vector<std::int64_t> axes = inputs.header().shape;
  if (channels_first && axes.size() >= (first_layer == FirstLayer::conv1d ? 3 : 4)) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  }
  const std::int64_t values = inputs.header().row_values();
  if (first_layer == FirstLayer::embedding && axes.size() <= 2) {
    return {.kind = ShapeKind::tokens, .width = values};
  }
  if (first_layer == FirstLayer::conv1d && axes.size() <= 3) {
    const std::int64_t channels = axes.size() == 3 ? axes[2] : 1;
    return {.kind = ShapeKind::sequence, .width = values / channels, .channels = channels};
  }
  if (axes.size() <= 2) return {.kind = ShapeKind::vector, .channels = values};
  return {.kind = ShapeKind::image,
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

bool takes_type(const Preprocessing& preprocessing, const ElementType& type) {
  return preprocessing.input.kind == ShapeKind::tokens || !preprocessing.array.scalings.empty() ||
         type.is_uint8() == (preprocessing.encoding == Encoding::pixels);
}

void check_array_inputs(const ArrayReader& inputs, const Preprocessing& preprocessing) {
  const Shape& wanted = preprocessing.input;
  FirstLayer layer = FirstLayer::other;
  if (wanted.kind == ShapeKind::tokens) layer = FirstLayer::embedding;
  if (wanted.kind == ShapeKind::sequence) layer = FirstLayer::conv1d;
  Shape found = input_shape_of(inputs, layer, preprocessing.array.channels_first);
  found.vocabulary = wanted.vocabulary;
  if (found != wanted) {
    refuse_data(
        inputs.name(),
        fmt::format("the shape is {}, and the model is trained on [N, {}]",
                    inputs.header().shape_text(), fmt::join(saved_axes(preprocessing), ", ")),
        "save all inputs with the same axes");
  }
  const bool pixels = inputs.header().type.is_uint8();
  if (!takes_type(preprocessing, inputs.header().type)) {
    refuse_data(inputs.name(),
                fmt::format("these inputs are {}uint8, unlike those that the model is trained on; "
                            "only uint8 is divided by 255",
                            pixels ? "" : "not "),
                "save all inputs with the same dtype");
  }
}

void encode_array_row(ArrayReader& inputs, const Preprocessing& preprocessing,
                      std::span<std::byte> record) {
  const Shape& shape = preprocessing.input;
  for (std::int64_t first = 0; first < shape.count(); first += inputs.header().row_values()) {
    encode_values(inputs, preprocessing, first, record);
  }
  if (!preprocessing.array.channels_first) return;
  if (preprocessing.encoding == Encoding::pixels) {
    move_channels_last<std::byte>(record, shape.channels);
  } else {
    move_channels_last<float>(record, shape.channels);
  }
}

void ArrayEncoder::write(Json& json) const {
  if (channels_first) json["channels_first"] = true;
  for (const auto& [centre, scale, knee, bound] : scalings)
    json["scalings"].push_back({centre, scale, knee, bound});
}

ArrayEncoder ArrayEncoder::read(const Json& json) {
  ArrayEncoder encoder{json.value("channels_first", false)};
  for (const Json& entry : json.value("scalings", Json::array())) {
    const auto [centre, scale, knee, bound] = entry.get<std::array<double, 4>>();
    encoder.scalings.push_back({centre, scale, knee, bound});
    json_form::require(encoder.scalings.back().is_valid(), "a scale is not positive");
  }
  return encoder;
}

std::string export_array(onnx::Writer& graph, const Preprocessing& preprocessing,
                         const std::optional<onnx::Ints>& array_axes) {
  const auto& [channels_first, scalings] = preprocessing.array;
  const onnx::Port port = array_port(preprocessing, array_axes);
  std::string x = preprocessing.encoding == Encoding::pixels
                      ? preprocessing.image.export_to(graph, port)
                      : graph.input(port);
  onnx::Ints axes = saved_axes(preprocessing);
  const bool reshapes = port.axes != axes;
  axes.insert(axes.begin(), -1);
  if (reshapes) x = graph.node("Reshape", {x, graph.integers(axes)});
  const auto transpose = [&](const onnx::Ints& sequence, const onnx::Ints& image) {
    if (axes.size() > 2)
      x = graph.node("Transpose", {x}, {{"perm", axes.size() == 3 ? sequence : image}});
  };
  if (channels_first && scalings.empty()) return x;
  if (channels_first) transpose({0, 2, 1}, {0, 2, 3, 1});
  if (!scalings.empty()) x = export_scalings(graph, scalings, x);
  transpose({0, 2, 1}, {0, 3, 1, 2});
  return x;
}

}  // namespace gpurun
