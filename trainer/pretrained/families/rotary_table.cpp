#include "trainer/pretrained/families/rotary_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

namespace gpurun::families {
namespace {

/// Llama 3 slows the long waves by `factor`, leaves the short ones, and blends those between.
double slowed_as_llama3(const Config& rope, double frequency, double factor) {
  const double low = rope.number("low_freq_factor", 1);
  const double high = rope.number("high_freq_factor", 4);
  if (high <= low) rope.refuse("high_freq_factor", "it must be above `low_freq_factor`");
  const double waves =
      rope.number("original_max_position_embeddings", 8192) * frequency / (2 * std::numbers::pi);
  return std::lerp(frequency / factor, frequency,
                   std::clamp((waves - low) / (high - low), 0.0, 1.0));
}

}  // namespace

std::vector<float> rotary_table(const Config& config, std::int64_t positions,
                                std::int64_t head_size) {
  // transformers 5 keeps all of these in the one section.
  const Config rope =
      config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Config& place : {config, rope}) place.require("partial_rotary_factor", "1");
  const char* key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(key, "default");
  if (type != "default" && type != "linear" && type != "llama3") rope.refuse_unbuilt(key);
  const double base = rope.number("rope_theta", config.number("rope_theta", 10'000));
  const double factor = type == "default" ? 1 : rope.number("factor", 1);
  if (base < 1) config.refuse("rope_theta", "it must be at least 1");
  if (factor < 1) rope.refuse("factor", "it must be at least 1");

  const std::int64_t half = head_size / 2;
  std::vector<float> table(positions * head_size);
  for (std::int64_t i = 0; i < half; ++i) {
    const double plain = std::pow(base, -static_cast<double>(i) / static_cast<double>(half));
    const auto frequency = static_cast<float>(
        type == "llama3" ? slowed_as_llama3(rope, plain, factor) : plain / factor);
    for (std::int64_t position = 0; position < positions; ++position) {
      const float angle = static_cast<float>(position) * frequency;
      table[position * head_size + i] = std::cos(angle);
      table[position * head_size + half + i] = std::sin(angle);
    }
  }
  return table;
}

}  // namespace gpurun::families
