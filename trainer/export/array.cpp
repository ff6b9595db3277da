#include "trainer/export/array.h"

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "trainer/data/arrays/array_inputs.h"
#include "trainer/data/images/tone_curve.h"

namespace gpurun::onnx {
namespace {

std::int64_t product(const Ints& axes) {
  return std::accumulate(axes.begin(), axes.end(), std::int64_t{1}, std::multiplies<>());
}

Port port_of(const Preprocessing& preprocessing, const std::optional<Ints>& array_axes) {
  const Shape& shape = preprocessing.input;
  const ImageTones& tones = preprocessing.tones;
  Port port{"inputs", Type::float32, saved_axes(preprocessing), "values as they were trained on"};
  if (port.axes.size() > 1 && shape.channels == 1 && !preprocessing.channels_first)
    port.axes.pop_back();
  if (array_axes && product(*array_axes) == product(port.axes)) port.axes = *array_axes;
  if (shape.kind == ShapeKind::tokens) {
    port.type = Type::int64;
    port.meaning = fmt::format("token ids from 0 to {}", shape.vocabulary - 1);
  } else if (preprocessing.encoding == Encoding::pixels) {
    port.type = stretches_16_bits(tones) ? Type::uint16 : Type::uint8;
    port.meaning =
        port.type == Type::uint8 ? "values from 0 to 255" : "16-bit samples as the files hold them";
    if (tones.background != ImageTones{}.background)
      port.meaning += fmt::format(", transparency as the grey {} of 255", tones.background);
  } else if (!preprocessing.scalings.empty()) {
    port.type = Type::float64;
  }
  if (port.axes.size() > 1 && shape.channels > 1)
    port.meaning += preprocessing.channels_first ? ", channels first" : ", channels last";
  return port;
}

std::string add_curve(Writer& graph, const ImageTones& tones, const std::string& samples) {
  std::vector<float> bytes((stretches_bytes(tones) ? UINT8_MAX : UINT16_MAX) + 1);
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = byte_of(static_cast<std::uint16_t>(i), tones);
  return graph.node("Gather", {graph.floats(bytes), graph.cast(samples, Type::int64)});
}

/// As `Scaling` does it, along the last axis of doubles.
std::string add_scalings(Writer& graph, const std::vector<Scaling>& scalings,
                         const std::string& x) {
  const auto each = [&](double Scaling::*field) {
    std::vector<double> values;
    values.reserve(scalings.size());
    for (const Scaling& scaling : scalings) values.push_back(scaling.*field);
    return graph.doubles(values);
  };
  const std::string centred = graph.node("Sub", {x, each(&Scaling::centre)});
  const std::string scaled =
      graph.cast(graph.node("Div", {centred, each(&Scaling::scale)}), Type::float32);
  const std::string size = graph.node("Abs", {scaled});
  const std::string straight =
      graph.node("Min", {size, graph.cast(each(&Scaling::knee), Type::float32)});
  const std::string beyond =
      graph.node("Add", {graph.node("Sub", {size, straight}), graph.scalar(1.0F)});
  const std::string bent = graph.node("Add", {straight, graph.node("Log", {beyond})});
  const std::string bounded =
      graph.node("Min", {bent, graph.cast(each(&Scaling::bound), Type::float32)});
  return graph.node("Mul", {bounded, graph.node("Sign", {scaled})});
}

}  // namespace

std::string add_array(Writer& graph, const Preprocessing& preprocessing,
                      const std::optional<Ints>& array_axes) {
  const Port port = port_of(preprocessing, array_axes);
  std::string x = graph.input(port);
  if (preprocessing.encoding == Encoding::pixels) {
    x = !preprocessing.tones.curve.empty() ? add_curve(graph, preprocessing.tones, x)
                                           : graph.cast(x, Type::float32);
    x = graph.node("Div", {x, graph.scalar(255.0F)});
  }
  Ints axes = saved_axes(preprocessing);
  const bool reshapes = port.axes != axes;
  axes.insert(axes.begin(), -1);
  if (reshapes) x = graph.node("Reshape", {x, graph.integers(axes)});
  const auto transpose = [&](const Ints& sequence, const Ints& image) {
    if (axes.size() > 2)
      x = graph.node("Transpose", {x}, {{"perm", axes.size() == 3 ? sequence : image}});
  };
  if (preprocessing.channels_first && preprocessing.scalings.empty()) return x;
  if (preprocessing.channels_first) transpose({0, 2, 1}, {0, 2, 3, 1});
  if (!preprocessing.scalings.empty()) x = add_scalings(graph, preprocessing.scalings, x);
  transpose({0, 2, 1}, {0, 3, 1, 2});
  return x;
}

}  // namespace gpurun::onnx
