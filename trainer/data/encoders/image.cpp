#include "trainer/data/encoders/image.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/for_each_file.h"
#include "trainer/data/sources/image/framing.h"

namespace gpurun {
namespace {

constexpr std::size_t kSampledImages = 500;
constexpr std::int64_t kLongestRecordSide = 4096;  ///< As for `data.image.size`.
/// A model that starts from nothing gains little from more, and its time grows with the pixels.
constexpr double kMostAutoPixels = 96 * 96;
constexpr std::string_view kFilters[] = {"bilinear", "bicubic"};

std::vector<SampledImage> measure_sample(std::span<const std::string> paths) {
  std::vector<SampledImage> sample;
  const std::size_t count = std::min(paths.size(), kSampledImages);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& path = paths[i * paths.size() / count];
    try {
      const ImageHeader header = measure_image(path);
      sample.push_back({path, header});
    } catch (const Error&) {
      continue;  // Decoding names it, along with all others like it.
    }
  }
  if (sample.empty()) sample.push_back({"", {.width = 1, .height = 1}});
  return sample;
}

std::int64_t median_of(std::vector<ImageHeader> headers, std::int64_t ImageHeader::*side) {
  const auto middle = headers.begin() + std::ssize(headers) / 2;
  std::ranges::nth_element(headers, middle, {}, side);
  return *middle.*side;
}

Shape choose_shape(const ImageSpec& spec, std::span<const SampledImage> images,
                   std::vector<Notice>& notices) {
  std::vector<ImageHeader> sample;
  for (const SampledImage& image : images) sample.push_back(image.header);
  Shape shape{.kind = ShapeKind::image,
              .height = spec.height.value_or(1),
              .width = spec.width.value_or(1),
              .channels = spec.channels.value_or(
                  std::ranges::any_of(sample, &ImageHeader::colour) ? 3 : 1)};
  if (spec.height && spec.width) return shape;

  const std::int64_t height = median_of(sample, &ImageHeader::height);
  const std::int64_t width = median_of(sample, &ImageHeader::width);
  const double scale =
      std::min({1.0, std::sqrt(kMostAutoPixels / static_cast<double>(height * width)),
                kLongestRecordSide / static_cast<double>(std::max(height, width))});
  shape.height = std::max<std::int64_t>(std::llround(static_cast<double>(height) * scale), 1);
  shape.width = std::max<std::int64_t>(std::llround(static_cast<double>(width) * scale), 1);
  const bool alike = std::ranges::all_of(
      sample, [&](const ImageHeader& one) { return one.height == height && one.width == width; });
  if (!alike || scale < 1) {
    notices.push_back({"images_resized",
                       fmt::format("the images {} {}x{} (height x width), and are resized to {}x{}",
                                   alike ? "are" : "vary in size around", height, width,
                                   shape.height, shape.width),
                       "set `data.image.size`"});
  }
  return shape;
}

Preprocessing inherit_images(const DataRequest& request, const ImageSpec& spec) {
  const std::string where = request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
  const Shape& shape = inherited.input;
  if (shape.kind != ShapeKind::image || inherited.encoding != Encoding::pixels ||
      (shape.channels != 1 && shape.channels != 3) ||
      std::max(shape.height, shape.width) > kLongestRecordSide) {
    refuse_key(where,
               "these weights were not trained on grey or colour images of bytes, and the data is "
               "image files",
               "train without `model.weights`");
  }
  if (spec.height.value_or(shape.height) != shape.height ||
      spec.width.value_or(shape.width) != shape.width ||
      spec.channels.value_or(shape.channels) != shape.channels) {
    refuse_key(request.places.of("data.image"),
               fmt::format("the starting weights take images of {}x{} with {}", shape.height,
                           shape.width, pluralize(shape.channels, "channel")),
               "remove `size` and `channels`: they come with the weights");
  }
  return inherited;
}

Preprocessing pretrained_images(const PretrainedInput& model, const ImageSpec& spec) {
  Shape shape = model.shape;
  shape.height = spec.height.value_or(shape.height);
  shape.width = spec.width.value_or(shape.width);
  return {.input = shape, .image = {.framing = scaled_framing(model.framing, model.shape, shape)}};
}

ImageFraming framing_from(const Json& json) {
  using json_form::count_in;
  const ImageFraming framing{
      .shorter_side = count_in(json.at("shorter_side"), 0, kLongestImageSide),
      .height = count_in(json.at("height"), 0, kLongestImageSide),
      .width = count_in(json.at("width"), 0, kLongestImageSide),
      .filter = json_form::named<ImageFraming::Filter>(kFilters, json.at("filter")),
      .rounds_to_even = json.at("rounds_to_even").get<bool>()};
  json_form::require(framing.shorter_side > 0 || framing.height * framing.width > 0,
                     "the framing has no size");
  return framing;
}

void report_tones(const ImageTones& tones, std::vector<Notice>& notices) {
  if (tones.background != ImageTones{}.background) {
    notices.push_back(
        {"image_tones",
         fmt::format(
             "transparency becomes the grey {} of 255, since white would hide what is drawn",
             tones.background),
         ""});
  }
  if (tones.curve.empty()) return;
  notices.push_back(
      {"image_tones",
       fmt::format("the images' samples from {} to {} are spread over the model's 256 levels",
                   tones.curve.begin()->first, tones.curve.rbegin()->first),
       ""});
}

}  // namespace

Preprocessing fit_images(const DataRequest& request, std::span<const std::string> paths,
                         std::string column, Dataset& dataset) {
  const ImageSpec spec = request.spec.image.value_or(ImageSpec{});
  const std::vector<SampledImage> sample = measure_sample(paths);
  Preprocessing start;
  if (request.pretrained) {
    start = pretrained_images(*request.pretrained, spec);
  } else if (request.inherited_preprocessing.empty()) {
    start.input = choose_shape(spec, sample, dataset.notices);
  } else {
    start = inherit_images(request, spec);
  }
  if (!start.features.empty() && column.empty()) {
    refuse_key(
        request.places.of("model.weights"),
        "these weights also take other columns of a table, and the data is folders of images",
        "give the data as a table with the columns " + excerpts(start.input_columns()));
  }
  const Shape& shape = start.input;
  ImageEncoder image{.column = std::move(column), .framing = start.image.framing};
  if (request.rules != PreprocessingRules::first)
    image.tones = fit_tones(request, paths, sample, shape, start.image);
  report_tones(image.tones, dataset.notices);
  dataset.resolved.image = {image.column, shape.height, shape.width, shape.channels};
  return {.input = shape,
          .encoding = Encoding::pixels,
          .features = std::move(start.features),
          .image = std::move(image),
          .rules = request.rules};
}

void ImageEncoder::encode(std::string_view bytes, const std::string& name, const Shape& shape,
                          std::span<std::byte> record) const {
  if (framing) {
    decode_framed(bytes, name, shape, *framing, tones, record);
  } else {
    decode_image(bytes, name, shape, tones, record);
  }
}

std::vector<Diagnosis> ImageEncoder::encode(
    std::span<const std::string> paths, const Shape& shape, std::span<std::byte> records,
    std::size_t record_bytes, int threads,
    const std::function<void(std::int64_t)>& progressed) const {
  ensure(records.size() >= paths.size() * record_bytes, "there is a record for each image");
  const auto decode = [&](std::size_t i) {
    encode(FileContent(paths[i]).bytes(), paths[i], shape,
           records.subspan(i * record_bytes, shape.count()));
  };
  return for_each_file(paths.size(), threads, decode, progressed);
}

void ImageEncoder::write(Json& json) const {
  if (!column.empty()) json["image_column"] = column;
  if (tones != ImageTones{})
    json["tones"] = {{"background", tones.background}, {"curve", tones.curve}};
  if (!framing) return;
  json["framing"] = {{"shorter_side", framing->shorter_side},
                     {"height", framing->height},
                     {"width", framing->width},
                     {"filter", json_form::name_in(kFilters, framing->filter)},
                     {"rounds_to_even", framing->rounds_to_even}};
}

ImageEncoder ImageEncoder::read(const Json& json) {
  using json_form::count_in;
  ImageEncoder encoder{json.value("image_column", "")};
  if (json.contains("framing")) encoder.framing = framing_from(json["framing"]);
  if (!json.contains("tones")) return encoder;
  encoder.tones.background = count_in(json["tones"].at("background"), 0, UINT8_MAX);
  for (const Json& point : json["tones"].at("curve")) {
    encoder.tones.curve.emplace(count_in(point.at(0), 0, UINT16_MAX),
                                count_in(point.at(1), 0, UINT8_MAX));
  }
  return encoder;
}

std::string ImageEncoder::export_to(onnx::Writer& graph, onnx::Port port) const {
  const bool deep = stretches_16_bits(tones);
  port.type = deep ? onnx::Type::uint16 : onnx::Type::uint8;
  if (tones.background != ImageTones{}.background)
    port.meaning.insert(0, fmt::format(", transparency as the grey {} of 255", tones.background));
  if (framing) port.meaning.insert(0, ", resized and cropped as for the pretrained model");
  port.meaning.insert(0, deep ? "16-bit samples as the files hold them" : "values from 0 to 255");
  std::string samples = graph.input(port);
  if (tones.curve.empty()) {
    samples = graph.cast(samples, onnx::Type::float32);
  } else {
    std::vector<float> bytes((deep ? UINT16_MAX : UINT8_MAX) + 1);
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = byte_of(static_cast<std::uint16_t>(i), tones);
    samples = graph.node("Gather", {graph.floats(bytes), graph.cast(samples, onnx::Type::int64)});
  }
  return graph.node("Div", {samples, graph.scalar(255.0F)});
}

}  // namespace gpurun
