#include "common/core/random.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

/// Grey, colour and alpha; or the axes of a sensor.
constexpr std::int64_t kFewChannels = 4;

/// Whether neighbours along the last axis are much more alike than those along the first, as they
/// are in space and time, and are not among channels.
bool is_smooth_along_last_axis(ArrayReader& inputs) {
  constexpr std::int64_t kEnoughValues = 1 << 20;
  const ArrayHeader& header = inputs.header();
  const std::int64_t plane = header.row_values() / header.shape[1];
  double along_first = 0;
  double along_last = 0;
  const std::int64_t rows = std::min(header.rows(), kEnoughValues / header.row_values() + 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span<const double> values = inputs.next_numbers();
    for (std::int64_t i = plane; i < std::ssize(values); ++i) {
      if (i % header.shape.back() == 0) continue;
      along_first += (values[i] - values[i - plane]) * (values[i] - values[i - plane]);
      along_last += (values[i] - values[i - 1]) * (values[i] - values[i - 1]);
    }
  }
  return 4 * along_last < along_first;
}

/// Whether the rows have their channels on the first axis, as PyTorch has them. Where the shape
/// does not tell, some rows are read.
bool has_channels_first(ArrayReader& inputs, FirstLayer first_layer) {
  const std::vector<std::int64_t>& axes = inputs.header().shape;
  const bool image = axes.size() == 4;
  if (!image && (axes.size() != 3 || first_layer != FirstLayer::conv1d)) return false;
  const std::int64_t first = axes[1];
  const std::int64_t last = axes.back();
  if (last <= kFewChannels || last <= first || (image && first == axes[2])) return false;
  if (first <= kFewChannels && (image || last >= 4 * first)) return true;
  return (image && axes[2] == last) || is_smooth_along_last_axis(inputs);
}

std::int64_t vocabulary_of(const Sources& sources, const std::filesystem::path& scratch) {
  std::int32_t largest = 0;
  for (const SourceSpec& source : sources.by_split) {
    if (!source.given()) continue;
    ArrayReader inputs(source.inputs, scratch);
    for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
      for (const double value : inputs.next_numbers()) {
        largest = std::max(largest, token_id(inputs, value, kLargestVocabulary));
      }
    }
  }
  return largest + 1;
}

/// Standardised values stay below this, and pixels go beyond it.
constexpr int kLarge = 32;
constexpr std::int64_t kSampleValues = 1 << 20;
constexpr std::int64_t kFewestPerChannel = 64;
constexpr std::int64_t kMostChannels = 100'000;

struct Range {
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;

  void add(double value) {
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  [[nodiscard]] bool is_ordinary() const {
    const double size = std::max(-least, greatest);
    return size <= kLarge && (least == greatest || greatest - least >= std::max(size / 10, 1e-3));
  }
};

/// Where the values of a row lie.
struct RowLayout {
  explicit RowLayout(const Preprocessing& preprocessing)
      : places(preprocessing.input.height * preprocessing.input.width),
        channels(preprocessing.input.channels),
        place_step(preprocessing.array.channels_first ? 1 : channels),
        channel_step(preprocessing.array.channels_first ? places : 1) {}

  std::int64_t places;
  std::int64_t channels;
  std::int64_t place_step;
  std::int64_t channel_step;
};

/// Flags, counts and faint pixels would hardly differ if they were divided by 255.
bool are_close_bytes(ArrayReader& inputs) {
  Range ends;
  for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
    for (const char value : inputs.next_bytes()) ends.add(static_cast<unsigned char>(value));
    if (ends.greatest - ends.least >= kLarge) return false;
  }
  return true;
}

bool are_ordinary(ArrayReader& inputs, const RowLayout& layout) {
  std::vector<Range> ends(layout.channels);
  for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
    const std::span<const double> values = inputs.next_numbers();
    for (std::int64_t place = 0; place < layout.places; ++place) {
      for (std::int64_t c = 0; c < layout.channels; ++c) {
        ends[c].add(values[place * layout.place_step + c * layout.channel_step]);
      }
    }
  }
  return std::ranges::all_of(ends, &Range::is_ordinary);
}

std::vector<Scaling> fit_scalings(ArrayReader& inputs, const RowLayout& layout,
                                  const Holdout& holdout) {
  const std::int64_t rows = inputs.header().rows();
  const std::int64_t wanted = std::max(kSampleValues / layout.channels, kFewestPerChannel);
  const auto stride = static_cast<std::uint32_t>(
      std::min<std::int64_t>((rows - holdout.count) * layout.places / wanted + 1, INT32_MAX));
  Random random(0, RandomStream::split);
  std::vector<std::vector<double>> samples(layout.channels);
  std::vector<Range> ends(layout.channels);
  std::uint32_t wait = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span<const double> values = inputs.next_numbers();
    for (std::int64_t place = 0; place < layout.places && !holdout.held[row]; ++place) {
      const bool taken = wait == 0;
      wait = taken ? random.below(2 * stride - 1) : wait - 1;
      for (std::int64_t c = 0; c < layout.channels; ++c) {
        const double value = values[place * layout.place_step + c * layout.channel_step];
        ends[c].add(value);
        if (taken) samples[c].push_back(value);
      }
    }
  }
  std::vector<Scaling> scalings;
  for (std::int64_t c = 0; c < layout.channels; ++c) {
    std::vector<double>& sample = samples[c];
    // A sample may miss the rare values that are all that a channel has to tell.
    if (stride > 1) sample.insert(sample.end(), {ends[c].least, ends[c].greatest});
    std::ranges::sort(sample);
    std::vector<double> ordinary = sample;
    static_cast<void>(take_missing_codes(ordinary));
    // A code then lies at the bound, apart from all other values.
    const bool varies = std::ranges::any_of(ordinary, [&](double value) {
      return value != ordinary.front() && value != ordinary.back();
    });
    scalings.push_back(fit_scaling(varies ? ordinary : sample));
  }
  return scalings;
}

}  // namespace

Preprocessing fit_array_shape(const DataRequest& request, const Sources& sources,
                              const std::filesystem::path& scratch_folder) {
  ArrayReader inputs(sources[Split::train].inputs, scratch_folder);
  const bool channels_first =
      request.rules != PreprocessingRules::first && has_channels_first(inputs, request.first_layer);
  Preprocessing chosen{.input = input_shape_of(inputs, request.first_layer, channels_first),
                       .array = {channels_first},
                       .rules = request.rules};
  if (chosen.input.kind == ShapeKind::tokens) {
    chosen.input.vocabulary = vocabulary_of(sources, scratch_folder);
    chosen.encoding = token_encoding(chosen.input.vocabulary);
  } else if (inputs.header().type.is_uint8()) {
    chosen.encoding = Encoding::pixels;
  }
  return chosen;
}

void fit_array_scalings(const std::filesystem::path& path,
                        const std::filesystem::path& scratch_folder, const Holdout& holdout,
                        Preprocessing& preprocessing) {
  const RowLayout layout(preprocessing);
  if (preprocessing.input.kind == ShapeKind::tokens || layout.channels > kMostChannels) return;
  ArrayReader probed(path, scratch_folder);
  if (preprocessing.encoding == Encoding::pixels ? !are_close_bytes(probed)
                                                 : are_ordinary(probed, layout))
    return;
  ArrayReader inputs(path, scratch_folder);
  preprocessing.array.scalings = fit_scalings(inputs, layout, holdout);
  preprocessing.encoding = Encoding::floats;
}

}  // namespace gpurun
