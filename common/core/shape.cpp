#include "common/core/shape.h"

#include <fmt/core.h>

#include "common/core/units.h"

namespace gpurun {

std::vector<std::int64_t> axes_of(const Shape& shape) {
  switch (shape.kind) {
    case ShapeKind::vector:
      return {shape.channels};
    case ShapeKind::tokens:
      return {shape.width};
    case ShapeKind::sequence:
    case ShapeKind::states:
      return {shape.width, shape.channels};
    case ShapeKind::image:
      break;
  }
  return {shape.height, shape.width, shape.channels};
}

std::string describe(const Shape& shape) {
  switch (shape.kind) {
    case ShapeKind::vector:
      return "a vector of " + pluralize(shape.channels, "feature");
    case ShapeKind::tokens:
      return (shape.packed ? "a text of up to " : "a text of ") + pluralize(shape.width, "token");
    case ShapeKind::sequence:
    case ShapeKind::states:
      return fmt::format("a sequence of length {} with {}", shape.width,
                         pluralize(shape.channels, "channel"));
    case ShapeKind::image:
      break;
  }
  return fmt::format("an image of {} x {} with {}", shape.height, shape.width,
                     pluralize(shape.channels, "channel"));
}

}  // namespace gpurun
