#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

using TokenId = std::int32_t;

struct EncodeOptions {
  /// Whether the model's own tokens, such as `[CLS]` and `[SEP]`, are put around the text.
  bool add_special_tokens = true;
  /// Whether text that spells a special token becomes that token. If not, it is cut up like any
  /// other text, and the only special token that can come of it is the unknown one.
  bool match_special_tokens = true;
  /// The most ids, special tokens included. Texts lose their ends, the longer of a pair first.
  std::optional<std::size_t> max_length;
};

/// A stretch of a text whose stretches are not all of the same origin.
struct TextPart {
  std::string_view text;
  bool match_special_tokens = false;
};

struct EncodedText {
  std::vector<TokenId> ids;
  std::vector<std::int32_t> type_ids;  ///< One for each id.
  bool cut = false;                    ///< Some did not fit into `max_length`.
};

/// A pretrained model's tokenizer, which gives the ids of Hugging Face's `tokenizers`. It never
/// changes, so any number of threads may use it, and copies share it.
///
/// What is wrong with a file, or is not built, is an `Error` of `Fault::invalid_data`. A file whose
/// patterns take too long on a text, or blow it up, gets that error from `encode` or `decode`.
class SubwordTokenizer {
 public:
  /// `json` is the text of a `tokenizer.json`, and `where` names it in errors. Its `truncation` and
  /// `padding` are left to the caller.
  SubwordTokenizer(std::string_view json, std::string where);

  /// Bytes that are not UTF-8 count as U+FFFD.
  [[nodiscard]] EncodedText encode(std::string_view text, const EncodeOptions& options = {}) const;
  [[nodiscard]] EncodedText encode_pair(std::string_view first, std::string_view second,
                                        const EncodeOptions& options = {}) const;
  /// The parts as one text, so that a token may lie across two. No special token is put around it.
  [[nodiscard]] std::vector<TokenId> encode_parts(std::span<const TextPart> parts) const;
  /// Ids that have no token are left out.
  [[nodiscard]] std::string decode(std::span<const TokenId> ids, bool skip_special_tokens) const;

  [[nodiscard]] std::optional<TokenId> id_of(std::string_view token) const;
  [[nodiscard]] bool is_special(TokenId id) const;
  /// Every id is below this.
  [[nodiscard]] TokenId id_count() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// The `tokenizer.json` of a BERT that has only a `vocab.txt`. `config` is the text of its
/// `tokenizer_config.json`, or "{}" if it has none. `folder` names their place in errors.
[[nodiscard]] std::string tokenizer_json_from_vocab(std::string_view vocab, std::string_view config,
                                                    const std::string& folder);

}  // namespace gpurun
