#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/data/tokenizers/subword/settings.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun::subword {

/// A file's `post_processor`, which lays out one text or two among special tokens.
class PostProcessor {
 public:
  PostProcessor(const Setting& setting, TokenId id_count);

  /// How many ids the options leave for `texts` texts together.
  [[nodiscard]] std::size_t room(std::size_t texts, const EncodeOptions& options) const;
  [[nodiscard]] EncodedText lay_out(std::span<const std::vector<TokenId>> texts,
                                    const EncodeOptions& options) const;

 private:
  /// One of the texts, or else a special token.
  struct Item {
    int text = -1;
    TokenId id = 0;
    std::int32_t type_id = 0;
  };
  using Layout = std::vector<Item>;

  [[nodiscard]] TokenId read_id(const Setting& setting) const;
  [[nodiscard]] Layout read_template(const Setting& list, const Setting& special_tokens,
                                     int texts) const;
  void read_bert(const Setting& step, bool roberta);

  TokenId id_count_;
  std::string where_;
  Layout single_{{.text = 0}};
  Layout pair_{{.text = 0}, {.text = 1, .type_id = 1}};
};

}  // namespace gpurun::subword
