#include "trainer/data/arrays/array_scaling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/core/random.h"
#include "trainer/data/arrays/array_reader.h"
#include "trainer/data/missing_codes.h"

namespace gpurun {
namespace {

/// Standardised values stay below this, and pixels go beyond it.
constexpr int kLarge = 32;
constexpr std::int64_t kSampleValues = 1 << 20;
constexpr std::int64_t kFewestPerChannel = 64;
constexpr std::int64_t kMostChannels = 100'000;

struct Ends {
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
struct Layout {
  explicit Layout(const Preprocessing& preprocessing)
      : places(preprocessing.input.height * preprocessing.input.width),
        channels(preprocessing.input.channels),
        place_step(preprocessing.channels_first ? 1 : channels),
        channel_step(preprocessing.channels_first ? places : 1) {}

  std::int64_t places;
  std::int64_t channels;
  std::int64_t place_step;
  std::int64_t channel_step;
};

/// Flags, counts and faint pixels would hardly differ if they were divided by 255.
bool are_close_bytes(ArrayReader& inputs) {
  Ends ends;
  for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
    for (const char value : inputs.next_bytes()) ends.add(static_cast<unsigned char>(value));
    if (ends.greatest - ends.least >= kLarge) return false;
  }
  return true;
}

bool are_ordinary(ArrayReader& inputs, const Layout& layout) {
  std::vector<Ends> ends(layout.channels);
  for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
    const std::span<const double> values = inputs.next_numbers();
    for (std::int64_t place = 0; place < layout.places; ++place) {
      for (std::int64_t c = 0; c < layout.channels; ++c) {
        ends[c].add(values[place * layout.place_step + c * layout.channel_step]);
      }
    }
  }
  return std::ranges::all_of(ends, &Ends::is_ordinary);
}

std::vector<Scaling> fit_scalings(ArrayReader& inputs, const Layout& layout,
                                  const Holdout& holdout) {
  const std::int64_t rows = inputs.header().rows();
  const std::int64_t wanted = std::max(kSampleValues / layout.channels, kFewestPerChannel);
  const auto stride = static_cast<std::uint32_t>(
      std::min<std::int64_t>((rows - holdout.count) * layout.places / wanted + 1, INT32_MAX));
  Random random(0, Purpose::split);
  std::vector<std::vector<double>> samples(layout.channels);
  std::vector<Ends> ends(layout.channels);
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

void scale_if_needed(const std::filesystem::path& path, const std::filesystem::path& scratch_folder,
                     const Holdout& holdout, Preprocessing& preprocessing) {
  const Layout layout(preprocessing);
  if (preprocessing.input.kind == ShapeKind::tokens || layout.channels > kMostChannels) return;
  ArrayReader surveyed(path, scratch_folder);
  if (preprocessing.encoding == Encoding::pixels ? !are_close_bytes(surveyed)
                                                 : are_ordinary(surveyed, layout))
    return;
  ArrayReader inputs(path, scratch_folder);
  preprocessing.scalings = fit_scalings(inputs, layout, holdout);
  preprocessing.encoding = Encoding::floats;
}

}  // namespace gpurun
