// Whether a job's data is what its pretrained model takes.
#include <fmt/core.h>

#include "trainer/data/prepare/prepare.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

void check_image_keys(const DataRequest& request, const PretrainedInput& model,
                      const ImageSpec& image) {
  const Shape& shape = model.shape;
  if (image.channels.value_or(shape.channels) != shape.channels) {
    refuse_key(
        request.places.of("data.image.channels"),
        fmt::format("{} takes images with {}", model.name, pluralize(shape.channels, "channel")),
        "remove `channels`: every image is converted to that");
  }
  if (model.fixed_size && (image.height.value_or(shape.height) != shape.height ||
                           image.width.value_or(shape.width) != shape.width)) {
    refuse_key(request.places.of("data.image.size"),
               fmt::format("{} takes only images of {}x{}", model.name, shape.height, shape.width),
               "remove `size`: every image is resized to that");
  }
}

}  // namespace

void check_text_keys(const DataRequest& request, const PretrainedInput& model,
                     const TextSpec& text) {
  if (text.unit || text.vocabulary) {
    const char* key = text.unit ? "data.text.unit" : "data.text.vocabulary";
    refuse_key(request.places.of(key),
               fmt::format("`{}` has no effect, since {} brings its own tokens", key, model.name),
               "remove it");
  }
  if (text.length > model.shape.width) {
    refuse_key(
        request.places.of("data.text.length"),
        fmt::format("{} takes at most {}", model.name, pluralize(model.shape.width, "token")),
        "lower `data.text.length`, or remove it");
  }
}

void refuse_for_pretrained(const DataRequest& request, const std::string& found) {
  const bool texts = has_pretrained(request, ShapeKind::tokens);
  refuse_key(
      request.places.of("model.pretrained"),
      fmt::format("{} takes {}, and {}", request.pretrained.value().name,
                  texts ? "texts" : "image files", found),
      fmt::format("give it a table with a column of {}, or a folder of {} for each class; or "
                  "choose another model",
                  texts ? "text (`data.text.column`)" : "paths (`data.image.column`)",
                  texts ? "texts" : "images"));
}

void check_pretrained(const DataRequest& request, SourceKind kind) {
  const DataSpec& spec = request.spec;
  if (!request.pretrained) {
    if (!spec.text || spec.text->second_column.empty() || !request.inherited_preprocessing.empty())
      return;
    refuse_key(request.places.of("data.text.column"),
               "only a pretrained model takes a pair of texts",
               "name one column, or set `model.pretrained`");
  }
  ensure(request.inherited_preprocessing.empty(), "a pretrained model inherits no preprocessing");
  if (kind == SourceKind::arrays) refuse_for_pretrained(request, "the data is arrays");
  if (has_pretrained(request, ShapeKind::tokens)) {
    if (spec.image) refuse_for_pretrained(request, "the job has `data.image`");
    if (has_type(spec, ColumnType::image))
      refuse_for_pretrained(request, "`data.types` has a column of images");
    if (kind == SourceKind::image_folders)
      refuse_for_pretrained(request, "the data is folders of images");
    if (spec.text) check_text_keys(request, *request.pretrained, *spec.text);
  } else {
    if (spec.text) refuse_for_pretrained(request, "the job has `data.text`");
    if (kind == SourceKind::text_folders)
      refuse_for_pretrained(request, "the data is folders of texts");
    if (spec.image) check_image_keys(request, *request.pretrained, *spec.image);
  }
}

}  // namespace gpurun
