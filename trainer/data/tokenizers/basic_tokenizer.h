#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trainer/data/dataset.h"

namespace gpurun {

/// Cuts a text into characters, or into words. A word is a run of letters, digits and inner
/// apostrophes, without its case; any other mark is a word of its own.
class BasicTokenizer {
 public:
  BasicTokenizer(std::string_view text, TextSpec::Unit unit, PreprocessingRules rules);
  /// The next token, valid until the next call.
  std::optional<std::string_view> next();

 private:
  std::string text_;
  std::size_t at_ = 0;
  TextSpec::Unit unit_;
  PreprocessingRules rules_;
  std::string word_;
};

}  // namespace gpurun
