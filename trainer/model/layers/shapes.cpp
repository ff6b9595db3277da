#include "trainer/model/layers/shapes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun {
namespace {

/// An output of 0 means that the window does not fit.
Slide slide_of(const LayerSpec& layer, std::int64_t input) {
  Slide slide{.input = input, .size = layer.window, .stride = layer.stride};
  if (layer.padding.same) {
    slide.output = divide_up(input, layer.stride);
    const std::int64_t missing = (slide.output - 1) * layer.stride + layer.window - input;
    slide.pad = std::max<std::int64_t>(missing, 0) / 2;  // An odd cell goes to the end.
  } else {
    slide.pad = layer.padding.cells;
    const std::int64_t room = input + 2 * slide.pad - layer.window;
    slide.output = room < 0 ? 0 : room / layer.stride + 1;
  }
  return slide;
}

}  // namespace

void refuse(const LayerSpec& layer, std::string cause, std::string remedy) {
  throw Error(Diagnosis{.fault = Fault::invalid_job,
                        .where = layer.where,
                        .cause = std::move(cause),
                        .remedy = std::move(remedy)});
}

void limit_size(const LayerSpec& layer, const char* what, const std::vector<std::int64_t>& axes) {
  double count = 1;
  std::string product;
  for (const std::int64_t axis : axes) {
    count *= static_cast<double>(axis);
    product += (product.empty() ? "" : " x ") + std::to_string(axis);
  }
  if (count <= static_cast<double>(kMostValues)) return;
  refuse(layer,
         fmt::format("{}'s {} would have {} values, and the limit is {}", name_of(layer), what,
                     product, format_count(kMostValues)),
         "make this layer smaller, or shrink its input with max_pool or a stride");
}

Window window_of(const LayerSpec& layer, std::int64_t rows, const Shape& input) {
  Window window{.rows = rows, .channels = input.channels, .width = slide_of(layer, input.width)};
  const bool image = input.kind == ShapeKind::image;
  if (image) window.height = slide_of(layer, input.height);
  if (window.height.output == 0 || window.width.output == 0) {
    const bool pool = layer.kind == LayerKind::max_pool || layer.kind == LayerKind::avg_pool;
    refuse(
        layer,
        fmt::format("{}'s window of {}{} does not fit its input, {}", name_of(layer), layer.window,
                    image ? fmt::format(" x {}", layer.window) : "", describe(input)),
        pool ? "use a smaller size or global_max_pool, or give earlier layers `padding: same`"
             : "use a smaller kernel or `padding: same`, or pool less before it");
  }
  return window;
}

}  // namespace gpurun
