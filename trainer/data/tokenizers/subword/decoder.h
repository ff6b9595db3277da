#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trainer/data/tokenizers/subword/replace.h"

namespace gpurun::subword {

/// A file's `decoder`, which makes a text of tokens.
class Decoder {
 public:
  using Tokens = std::vector<std::string>;
  using Step = std::function<void(Tokens&, const GrowthLimit&)>;

  explicit Decoder(const Setting& setting);
  [[nodiscard]] std::string apply(Tokens tokens) const;

 private:
  std::vector<Step> steps_;
  std::string where_;
};

}  // namespace gpurun::subword
