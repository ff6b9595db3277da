#pragma once

#include <string>
#include <string_view>

#include "trainer/data/tokenizers/subword/pattern.h"
#include "trainer/data/tokenizers/subword/settings.h"

namespace gpurun::subword {

/// How large a stage may make a text. Steps that each double it would else fill any memory.
class GrowthLimit {
 public:
  GrowthLimit(std::size_t input_bytes, const std::string& where)
      : most_(kGrowth * input_bytes + kMostTokenBytes), where_(where) {}

  void check(std::size_t bytes) const {
    if (bytes > most_) refuse_file(where_, "it makes a text more than 32 times as long");
  }

 private:
  static constexpr std::size_t kGrowth = 32;
  std::size_t most_;
  const std::string& where_;
};

/// The step `Replace`, of a normalizer or a decoder.
class Replace {
 public:
  explicit Replace(const Setting& step)
      : pattern_(step["pattern"]), content_(step["content"].text()) {
    step.allow({"pattern", "content"});
  }

  std::string operator()(std::string_view text, const GrowthLimit& limit) const {
    std::string result;
    std::size_t done = 0;
    pattern_.for_each_match(text, [&](std::size_t start, std::size_t end) {
      limit.check(result.append(text.substr(done, start - done)).append(content_).size());
      done = end;
    });
    result += text.substr(done);
    return result;
  }

 private:
  Pattern pattern_;
  std::string content_;
};

}  // namespace gpurun::subword
