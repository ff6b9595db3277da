#include "runner/cli/init/sample_table.h"

#include <fmt/core.h>

#include <array>

#include "common/core/random.h"

namespace gpurun {
namespace {

struct Fruit {
  const char* name;
  float grams;
  float length;  ///< Over its width.
  float sugar;   ///< In percent.
  std::array<const char*, 3> colours;
};

constexpr std::array kFruits = {Fruit{"apple", 160, 0.95F, 11, {"red", "green", "yellow"}},
                                Fruit{"lemon", 110, 1.3F, 4, {"yellow", "yellow", "green"}},
                                Fruit{"pear", 175, 1.3F, 10, {"green", "green", "yellow"}}};
constexpr std::size_t kRows = 600;

}  // namespace

std::string sample_table() {
  Random random(0, Purpose::weights, 0);
  std::string text = fmt::format("grams,elongation,sugar,colour,{}\n", kSampleTarget);
  for (std::size_t row = 0; row < kRows; ++row) {
    const Fruit& fruit = kFruits.at(random.below(3));
    const float grams = fruit.grams * (1 + 0.15F * random.normal());
    const float length = fruit.length + 0.1F * random.normal();
    const float sugar = fruit.sugar * (1 + 0.15F * random.normal());
    const bool measured = random.uniform() > 0.05F;
    text += fmt::format("{:.0f},{:.2f},{},{},{}\n", grams, length,
                        measured ? fmt::format("{:.1f}", sugar) : "",
                        fruit.colours.at(random.below(3)), fruit.name);
  }
  return text;
}

}  // namespace gpurun
