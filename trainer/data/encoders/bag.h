#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/encoders/number.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

/// The ids of all bags of a table, and 0 for padding, fit 16 bits.
inline constexpr std::int64_t kMostTerms = 50'000;

/// Where a bag lies in a record, and the id that its first term has among those of all bags.
struct BagPlace {
  std::span<std::byte> weights;
  std::span<std::byte> ids;
  std::int32_t first_id = 1;
};

/// The distinct terms of one text, the rarest first, with their TF-IDF weights.
struct Bag {
  struct Term {
    std::int32_t id = 0;
    double weight = 0;
  };
  std::vector<Term> terms;
  std::int64_t words = 0;

  /// log(1 + words)
  [[nodiscard]] double size() const;
  [[nodiscard]] double squared_norm() const;
};

/// A text becomes a bag of terms, which are its words and its pairs of neighbouring words. Their
/// weights are scaled to the length `share`, and of more than `length` terms the rarest are kept.
/// The text's size is a number beside it.
struct BagEncoder {
  Dictionary terms;                  ///< The commonest first. A pair has a space in it.
  std::vector<std::int64_t> counts;  ///< Per term: the training texts that have it.
  std::int64_t texts = 0;
  std::int64_t length = 0;
  double share = 1;    ///< Among a table's texts, so that a title weighs less than a review.
  NumberEncoder size;  ///< Of `Bag::size`.

  /// "text, by 5,000 words and pairs of words"
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] double rarity(std::int32_t term) const;
  [[nodiscard]] Bag bag_of(std::string_view text) const;
  /// Returns the value for `size`.
  [[nodiscard]] double encode(std::string_view text, const BagPlace& place) const;

  void write(Json& json) const;
  [[nodiscard]] static BagEncoder read(const Json& json);

  /// From [N, any length] of strings, adds the size to `numbers`, and [N, length] to the others.
  void export_to(onnx::Writer& graph, const std::string& words, std::int32_t first_id,
                 onnx::Names& numbers, onnx::Names& weights, onnx::Names& ids) const;
};

}  // namespace gpurun
