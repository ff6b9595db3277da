#include "trainer/pretrained/image_processor.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace gpurun {
namespace {

using Filter = ImageFraming::Filter;

constexpr std::int64_t kLongestModelSide = 4096;
// Pillow's numbers for its filters.
constexpr std::int64_t kBilinear = 2;
constexpr std::int64_t kBicubic = 3;

/// One of transformers' image processors, with its defaults.
struct ProcessorClass {
  std::string_view name;
  std::int64_t size = 224;
  bool square = false;  ///< A `size` of one number is of both sides, and not of the shorter.
  bool crops = false;
  std::int64_t filter = kBicubic;
  std::vector<double> mean = {0.5}, deviation = {0.5};
};

ProcessorClass class_of(const Config& processor, const std::string& model_type) {
  const std::vector<double> clip_mean = {0.48145466, 0.4578275, 0.40821073};
  const std::vector<double> clip_deviation = {0.26862954, 0.26130258, 0.27577711};
  const std::vector<ProcessorClass> classes = {
      {.name = "ViT", .square = true, .filter = kBilinear},
      {.name = "DeiT", .size = 256, .square = true, .crops = true},
      {.name = "ConvNext", .size = 384},
      {.name = "Bit", .crops = true, .mean = clip_mean, .deviation = clip_deviation},
      {.name = "CLIP", .crops = true, .mean = clip_mean, .deviation = clip_deviation}};
  const char* key =
      processor.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const char* usual = model_type == "vit" ? "ViT" : "Bit";
  const std::string name = processor.text(key, model_type == "resnet" ? "ConvNext" : usual);
  for (const ProcessorClass& one : classes) {
    const std::string stem(one.name);
    if (name == stem || name.starts_with(stem + "ImageProcessor") ||
        name == stem + "FeatureExtractor")
      return one;
  }
  processor.refuse_unbuilt(key);
}

/// Only the sizes of the result are set.
ImageFraming size_in(const Config& processor, const char* key, std::int64_t usual, bool square) {
  if (processor.has_section(key)) {
    const Config size = processor.section(key);
    for (const char* bound : {"longest_edge", "max_height", "max_width"})
      size.require(bound, "null");
    if (size.has("shortest_edge")) return {size.size("shortest_edge", 0, kLongestModelSide)};
    return {0, size.size("height", usual, kLongestModelSide),
            size.size("width", usual, kLongestModelSide)};
  }
  const std::vector<std::int64_t> sides = processor.sizes(key, {usual}, kLongestModelSide);
  if (sides.size() == 1 && !square) return {sides.front()};
  return {0, sides.front(), sides.back()};
}

std::int64_t enlarged(std::int64_t side, const Config& config, double usual_share) {
  const double share = config.number("crop_pct", usual_share);
  if (share < 0.25 || share > 2) config.refuse("crop_pct", "it must be from 0.25 to 2");
  return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(side) / share), 1);
}

std::vector<double> by_channel(const Config& config, const char* key, std::vector<double> usual,
                               std::int64_t channels) {
  std::vector<double> values = config.numbers(key, std::move(usual));
  if (values.size() == 1) values.resize(channels, values.front());
  if (std::ssize(values) != channels) config.refuse(key, "it must have a value for each channel");
  return values;
}

void read_statistics(const Config& config, const char* mean, const char* deviation,
                     const ProcessorClass& usual, ImageProcessor& read) {
  read.mean = by_channel(config, mean, usual.mean, read.shape.channels);
  read.deviation = by_channel(config, deviation, usual.deviation, read.shape.channels);
  if (std::ranges::min(read.deviation) < 1e-6) config.refuse(deviation, "it must be positive");
}

ProcessorClass for_imagenet(std::int64_t channels) {
  if (channels == 1) return {.mean = {0.449}, .deviation = {0.226}};
  return {.mean = {0.485, 0.456, 0.406}, .deviation = {0.229, 0.224, 0.225}};
}

ImageProcessor read_timm_processor(const Config& config) {
  const std::vector<std::int64_t> size =
      config.sizes("input_size", {3, 224, 224}, kLongestModelSide);
  if (size.size() != 3 || (size[0] != 1 && size[0] != 3) || size[1] != size[2])
    config.refuse_unbuilt("input_size");
  const std::string filter = config.text("interpolation", "bicubic");
  if (filter != "bicubic" && filter != "bilinear") config.refuse_unbuilt("interpolation");
  const std::string mode = config.text("crop_mode", "center");
  if (mode != "center" && mode != "squash") config.refuse_unbuilt("crop_mode");
  const std::int64_t side = enlarged(size[1], config, 0.875);
  ImageProcessor read{
      .shape = {ShapeKind::image, size[1], size[2], size[0]},
      .framing = mode == "center" ? ImageFraming{side} : ImageFraming{0, side, side}};
  read.framing.filter = filter == "bicubic" ? Filter::bicubic : Filter::bilinear;
  read.framing.rounds_to_even = true;
  read_statistics(config, "mean", "std", for_imagenet(size[0]), read);
  return read;
}

void read_framing(const Config& processor, const ProcessorClass& kind, ImageProcessor& read) {
  ImageFraming& framing = read.framing = size_in(processor, "size", kind.size, kind.square);
  ImageFraming crop = framing;
  if (processor.flag("do_center_crop", kind.crops)) {
    crop = size_in(processor, "crop_size", 224, true);
  } else if (kind.name == "ConvNext" && framing.shorter_side > 0) {
    const std::int64_t side = framing.shorter_side;
    framing =
        side < 384 ? ImageFraming{enlarged(side, processor, 0.875)} : ImageFraming{0, side, side};
  }
  read.shape.height = std::max(crop.height, crop.shorter_side);
  read.shape.width = std::max(crop.width, crop.shorter_side);
  const std::int64_t filter = processor.token("resample", kind.filter, Config::kLargestSize);
  if (filter != kBilinear && filter != kBicubic) processor.refuse_unbuilt("resample");
  framing.filter = filter == kBicubic ? Filter::bicubic : Filter::bilinear;
}

}  // namespace

ChannelScaling ImageProcessor::scaling() const {
  ChannelScaling scaling{.channels = static_cast<int>(shape.channels)};
  for (int c = 0; c < scaling.channels; ++c) {
    scaling.gain[c] = static_cast<float>(255 * rescale / deviation[c]);
    scaling.shift[c] = static_cast<float>(-mean[c] / deviation[c]);
  }
  return scaling;
}

ImageProcessor read_image_processor(const ModelDescription& description) {
  const Config config = description.read_config();
  if (config.has("architecture")) {
    // Older files have these settings at their top level.
    return read_timm_processor(config.has("pretrained_cfg") ? config.section("pretrained_cfg")
                                                            : config);
  }
  const std::int64_t channels = config.size("num_channels", 3);
  if (channels != 1 && channels != 3) config.refuse_unbuilt("num_channels");
  ImageProcessor read{.shape = {.kind = ShapeKind::image, .channels = channels}};
  const std::string type = config.text("model_type", "");
  const bool absent = description.processor.empty();
  const Config processor(absent ? "{}" : description.processor,
                         description.source + "/preprocessor_config.json");
  ProcessorClass kind = class_of(processor, type);
  if (absent) {
    if (type != "vit") kind = for_imagenet(channels);
    read.framing = size_in(config, "image_size", 224, true);
    read.shape.height = read.framing.height;
    read.shape.width = read.framing.width;
  } else {
    processor.require("do_pad", "false");
    // A ViT takes only images of its own size, which resizing leaves as they are.
    if (type != "vit" || processor.flag("do_center_crop", kind.crops))
      processor.require("do_resize", "true");
    read_framing(processor, kind, read);
  }
  read.rescale =
      processor.flag("do_rescale", true) ? processor.number("rescale_factor", read.rescale) : 1;
  read.mean.assign(channels, 0);
  read.deviation.assign(channels, 1);
  if (processor.flag("do_normalize", true))
    read_statistics(processor, "image_mean", "image_std", kind, read);
  return read;
}

std::string write_image_processor(const ImageProcessor& processor) {
  const ImageFraming& framing = processor.framing;
  const auto both = [](std::int64_t height, std::int64_t width) {
    return Json{{"height", height}, {"width", width}};
  };
  const Json json = {
      {"image_processor_type", "BitImageProcessor"},
      {"do_convert_rgb", processor.shape.channels == 3},
      {"do_resize", true},
      {"size", framing.shorter_side > 0 ? Json{{"shortest_edge", framing.shorter_side}}
                                        : both(framing.height, framing.width)},
      {"resample", framing.filter == Filter::bicubic ? kBicubic : kBilinear},
      {"do_center_crop", true},
      {"crop_size", both(processor.shape.height, processor.shape.width)},
      {"do_rescale", true},
      {"rescale_factor", processor.rescale},
      {"do_normalize", true},
      {"image_mean", processor.mean},
      {"image_std", processor.deviation}};
  return json.dump(2) + '\n';
}

}  // namespace gpurun
