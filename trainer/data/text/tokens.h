#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dictionary.h"
#include "trainer/data/preprocessing.h"

namespace gpurun {

/// Cuts a text into characters as they are written, or into words. A word is a run of letters,
/// digits and inner apostrophes, in lower case; any other mark is a word of its own.
class Tokenizer {
 public:
  Tokenizer(std::string_view text, TextSpec::Unit unit) : rest_(text), unit_(unit) {}
  /// The next token, valid until the next call.
  std::optional<std::string_view> next();

 private:
  std::string_view rest_;
  TextSpec::Unit unit_;
  std::string word_;
};

/// Learns a vocabulary and a length from the training texts, in bounded memory.
class TextFitter {
 public:
  explicit TextFitter(TextSpec spec);
  void add(std::string_view text);
  [[nodiscard]] bool saw_no_token() const { return longer_than(0) == 0; }
  /// What has been learned. Sets the resolved `text` of `dataset`, and says if texts are cut.
  [[nodiscard]] TextFeature settle(Dataset& dataset) const;

 private:
  void forget_rare_tokens();
  /// How many of the texts have more than `length` tokens.
  [[nodiscard]] std::int64_t longer_than(std::int64_t length) const;

  TextSpec spec_;
  Dictionary tokens_;
  std::vector<std::int64_t> counts_;           ///< Per token.
  std::vector<std::int64_t> texts_by_length_;  ///< A histogram.
  std::int64_t texts_ = 0;
};

/// That of a model which takes this text, from a table with these columns.
[[nodiscard]] Preprocessing text_preprocessing(TextFeature text, std::vector<std::string> columns);

/// Turns a text into the ids of a record: cut or padded at its end.
class TextEncoder {
 public:
  explicit TextEncoder(const TextFeature& feature);
  void encode(std::string_view text, std::span<std::byte> record) const;

 private:
  TextSpec::Unit unit_;
  Encoding encoding_;
  Dictionary tokens_;
};

}  // namespace gpurun
