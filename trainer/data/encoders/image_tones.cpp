#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "trainer/data/encoders/image.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/for_each_file.h"

namespace gpurun {
namespace {

/// An image's lowest and highest sample, and those between which most of its levels lie.
struct LevelRange {
  int lowest = 0;
  int low = 0;
  int high = 0;
  int highest = 0;
  std::size_t levels = 0;
};

using Levels = std::vector<std::uint16_t>;

/// The different bytes of an image at its own size, ascending.
Levels bytes_in_image(const std::string& path, std::int64_t channels, std::uint8_t background) {
  constexpr std::int64_t kLongestSide = 4096;
  const ImageHeader header = measure_image(path);
  const Shape shape{ShapeKind::image, std::min(header.height, kLongestSide),
                    std::min(header.width, kLongestSide), channels};
  std::vector<std::byte> record(shape.height * shape.width * channels);
  decode_image(path, shape, {background}, record);
  std::array<bool, UINT8_MAX + 1> seen{};
  for (const std::byte value : record) seen[std::to_integer<std::size_t>(value)] = true;
  Levels levels;
  for (std::uint16_t value = 0; value <= UINT8_MAX; ++value) {
    if (seen[value]) levels.push_back(value);
  }
  return levels;
}

/// Those of the images that have levels. Decoding names the files that fail here.
std::vector<LevelRange> level_ranges_of(std::span<const std::string> paths,
                                        const std::function<Levels(const std::string&)>& levels_in,
                                        const PreparationContext& context) {
  std::vector<LevelRange> images(paths.size());
  const auto measure = [&](std::size_t i) {
    const Levels levels = levels_in(paths[i]);
    if (levels.empty()) return;
    // Dead and hot pixels, and a frame, have few levels however many pixels they are.
    const std::size_t apart = (levels.size() + 4) / 8;
    images[i] = {levels.front(), levels[apart], levels[levels.size() - 1 - apart], levels.back(),
                 levels.size()};
  };
  for_each_file(paths.size(), context.threads, measure, [&](std::int64_t done) {
    if (context.progressed) context.progressed({"measuring images", done, std::ssize(paths)});
  });
  std::erase_if(images, [](const LevelRange& range) { return range.levels == 0; });
  return images;
}

int percentile(std::vector<LevelRange>& images, int LevelRange::*field, std::size_t percent) {
  const auto at = images.begin() + static_cast<std::ptrdiff_t>(images.size() * percent / 100);
  std::ranges::nth_element(images, at, {}, field);
  return *at.*field;
}

int bytes_between(int low, int high, const ImageTones& tones) {
  return byte_of(static_cast<std::uint16_t>(high), tones) -
         byte_of(static_cast<std::uint16_t>(low), tones);
}

void fit_curve(std::vector<LevelRange>& images, bool deep, ImageTones& tones) {
  if (images.empty()) return;
  const int lowest = std::ranges::min(images, {}, &LevelRange::lowest).lowest;
  const int highest = std::ranges::max(images, {}, &LevelRange::highest).highest;
  const int low = percentile(images, &LevelRange::low, 10);
  const int high = percentile(images, &LevelRange::high, 90);
  const auto is_covered = [&] {
    return tones.curve.empty() ||
           (tones.curve.begin()->first <= lowest && highest <= tones.curve.rbegin()->first);
  };
  if (lowest == highest || (bytes_between(low, high, tones) >= 64 && is_covered())) return;

  // Other images may go a little further than these.
  const int room = (highest - lowest) / 8;
  const int black = std::max(lowest - room, 0);
  const int white = deep ? std::clamp(highest + room, UINT8_MAX + 1, UINT16_MAX)
                         : std::min(highest + room, UINT8_MAX);
  tones.curve.clear();
  tones.curve.emplace(black, 0);
  tones.curve.emplace(white, UINT8_MAX);
  if (low == high || bytes_between(low, high, tones) >= 64) return;
  // A few levels lie far out. They keep their order, in the bytes at either end.
  constexpr int kTail = 48;
  const int margin = (high - low) / 2;
  if (low - margin > black) tones.curve.emplace(low - margin, kTail);
  if (high + margin < white) tones.curve.emplace(high + margin, UINT8_MAX - kTail);
}

void require_detail(const std::vector<LevelRange>& images, const ImageTones& tones,
                    const std::string& where) {
  const auto is_lost = [&](const LevelRange& one) {
    return one.levels >= 8 && bytes_between(one.low, one.high, tones) <= 1;
  };
  if (std::ranges::count_if(images, is_lost) * 2 <= std::ssize(images)) return;
  const LevelRange& one = *std::ranges::find_if(images, is_lost);
  refuse_data(
      where,
      fmt::format("these 16-bit images differ so much in brightness that 8 bits leave most "
                  "of them no detail: one goes from {} to {}, and all from {} to {}",
                  one.lowest, one.highest, std::ranges::min(images, {}, &LevelRange::lowest).lowest,
                  std::ranges::max(images, {}, &LevelRange::highest).highest),
      "if the detail matters, stretch each image to its own range; if the brightness does, "
      "save them with 8 bits; if both do, save them as an array");
}

/// Whether over a quarter of what an image shows beside its transparency has nearly this grey.
bool is_hidden_by(int grey, std::span<const std::byte> on_black,
                  std::span<const std::byte> on_white, std::size_t channels) {
  constexpr double kNear = 24;
  double ink = 0;
  double hidden = 0;
  bool transparent = false;
  for (std::size_t at = 0; at < on_black.size(); at += channels) {
    const double alpha =
        1 - (std::to_integer<int>(on_white[at]) - std::to_integer<int>(on_black[at])) / 255.0;
    const bool near = std::ranges::all_of(on_black.subspan(at, channels), [&](std::byte value) {
      return std::abs(std::to_integer<int>(value) - alpha * grey) <= alpha * kNear;
    });
    transparent = transparent || alpha < 0.9;
    ink += alpha;
    hidden += near ? alpha : 0;
  }
  return transparent && 4 * hidden > ink;
}

/// The first grey that hides the fewest images.
std::uint8_t fit_background(std::span<const SampledImage> sample, const Shape& shape,
                            const ImageTones& tones, int threads) {
  constexpr std::int64_t kMostDecodedPixels = 1 << 27;
  constexpr std::int64_t kFewestImages = 32;
  std::vector<const std::string*> paths;
  std::int64_t pixels = 0;
  for (const auto& [path, header] : sample) {
    if (!header.alpha) continue;
    paths.push_back(&path);
    pixels += header.width * header.height;
  }
  const std::size_t stride =
      std::min(pixels / kMostDecodedPixels, std::ssize(paths) / kFewestImages) + 1;
  const std::array<std::uint8_t, 6> greys = {tones.background, 255, 0, 128, 192, 64};
  std::vector<std::array<bool, greys.size()>> hidden(paths.size() / stride);
  const auto judge = [&](std::size_t i) {
    std::vector<std::byte> on_black(shape.height * shape.width * shape.channels);
    std::vector<std::byte> on_white(on_black.size());
    decode_image(*paths[i * stride], shape, {0, tones.curve}, on_black);
    decode_image(*paths[i * stride], shape, {UINT8_MAX, tones.curve}, on_white);
    for (std::size_t g = 0; g < greys.size(); ++g) {
      hidden[i][g] = is_hidden_by(greys[g], on_black, on_white, shape.channels);
    }
  };
  for_each_file(hidden.size(), threads, judge, {});
  std::array<int, greys.size()> counts{};
  for (const auto& image : hidden) {
    for (std::size_t g = 0; g < greys.size(); ++g) counts[g] += image[g] ? 1 : 0;
  }
  return greys[std::ranges::min_element(counts) - counts.begin()];
}

/// Stretches 8-bit images if most have only faint detail, as masks of 0 and 1 do.
void fit_bytes(const DataRequest& request, std::span<const std::string> paths,
               std::int64_t channels, ImageTones& tones) {
  constexpr std::size_t kGlance = 9;
  constexpr int kFaint = 32;
  const auto levels_in = [&](const std::string& path) {
    return bytes_in_image(path, channels, tones.background);
  };
  std::vector<std::string> some;
  for (std::size_t i = 0; i < kGlance && !paths.empty(); ++i)
    some.push_back(paths[i * paths.size() / kGlance]);
  std::vector<LevelRange> images =
      level_ranges_of(some, levels_in, {.threads = request.context.threads});
  std::erase_if(images, [](const LevelRange& one) { return one.levels == 1; });
  const auto is_faint = [](const LevelRange& one) { return one.high - one.low < kFaint; };
  if (std::ranges::count_if(images, is_faint) * 2 <= std::ssize(images)) {
    tones.curve.clear();
    return;
  }
  const ImageTones unchanged{tones.background, {{0, 0}, {UINT8_MAX, UINT8_MAX}}};
  if (tones.curve.empty()) tones = unchanged;
  images = level_ranges_of(paths, levels_in, request.context);
  fit_curve(images, false, tones);
  if (tones == unchanged) tones.curve.clear();
}

}  // namespace

ImageTones fit_tones(const DataRequest& request, std::span<const std::string> paths,
                     std::span<const SampledImage> sample, const Shape& shape,
                     const ImageEncoder& earlier) {
  ImageTones tones = earlier.tones;
  const bool deep =
      std::ranges::any_of(sample, [](const SampledImage& one) { return one.header.deep; });
  if (deep == stretches_bytes(tones)) tones.curve.clear();
  if (deep) {
    // Of all files, since what lies beyond the curve is clipped.
    std::vector<LevelRange> images = level_ranges_of(paths, levels_in_image, request.context);
    fit_curve(images, true, tones);
    require_detail(images, tones, request.places.of("data.train"));
  }
  tones.background = fit_background(sample, shape, deep ? tones : ImageTones{tones.background},
                                    request.context.threads);
  // A pretrained model has learnt from bytes as they are, dim photographs among them.
  if (!deep && !earlier.framing) fit_bytes(request, paths, shape.channels, tones);
  return tones;
}

}  // namespace gpurun
