#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "common/core/error.h"
#include "tests/fuzz/target.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::fuzz {
namespace {

constexpr char kPartsEnd = '\1';
constexpr std::string_view kUsualText = "ab  <s> Ba\u0301b,12\t\u4f60\U0001f600 [SEP]\r\n";

/// Takes what comes before the next `kPartsEnd`.
std::string_view take_part(std::string_view& bytes) {
  const std::string_view part = bytes.substr(0, bytes.find(kPartsEnd));
  bytes.remove_prefix(std::min(part.size() + 1, bytes.size()));
  return part;
}

void use_tokenizer(const SubwordTokenizer& tokenizer, std::string_view text) {
  constexpr std::size_t kLength = 9;
  const auto check = [&](const EncodedText& encoded) {
    ensure(encoded.ids.size() == encoded.type_ids.size(), "each id has a type");
    for (const TokenId id : encoded.ids) ensure(id >= 0 && id < tokenizer.id_count(), "ids fit");
    ensure(subword::is_utf8(tokenizer.decode(encoded.ids, false)), "ids decode to UTF-8");
    return encoded.ids.size();
  };
  check(tokenizer.encode(kUsualText));
  check(tokenizer.encode(text, {.match_special_tokens = false}));
  ensure(check(tokenizer.encode_pair(text, kUsualText, {.max_length = kLength})) <= kLength,
         "a pair is cut to its length");
  std::vector<TokenId> any(20);
  std::iota(any.begin(), any.end(), -1);
  ensure(subword::is_utf8(tokenizer.decode(any, true)), "any ids decode to UTF-8");
  ensure(tokenizer.id_of(text).value_or(0) < tokenizer.id_count(), "a token's id fits");
}

/// The bytes are a file, and then a text.
void read_tokenizer_json(std::string_view bytes) {
  const SubwordTokenizer tokenizer(take_part(bytes), "tokenizer.json");
  use_tokenizer(tokenizer, bytes);
}

/// The bytes are a vocabulary, its config, and then a text.
void read_vocab_txt(std::string_view bytes) {
  const std::string_view vocab = take_part(bytes);
  const std::string json = tokenizer_json_from_vocab(vocab, take_part(bytes), "model");
  use_tokenizer(SubwordTokenizer(json, "vocab.txt"), bytes);
}

std::string tokenizer_seed(std::string_view parts) {
  return fmt::format("{{{}}}{}ab <s> \xe2\x96\x81\xc3\xa9\xff", parts, kPartsEnd);
}

constexpr std::string_view kWordPieceParts = R"(
"normalizer":{"type":"BertNormalizer","lowercase":true},"pre_tokenizer":{"type":"BertPreTokenizer"},
"post_processor":{"type":"BertProcessing","cls":["a",1],"sep":["b",2]},
"decoder":{"type":"WordPiece","prefix":"##"},
"added_tokens":[{"content":"[SEP]","special":true,"lstrip":true},{"content":"B","single_word":true}],
"model":{"unk_token":"?","continuing_subword_prefix":"##","max_input_chars_per_word":9,
"vocab":{"?":0,"a":1,"##b":2}})";

constexpr std::string_view kByteLevelParts = R"json(
"normalizer":{"type":"NFC"},"decoder":{"type":"ByteLevel"},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Digits"},{"type":"ByteLevel"},
{"type":"Split","pattern":{"Regex":"(?i:'s)|[^\\s\\p{L}]{1,3}|\\s+(?!\\S)"},"behavior":"Isolated"}]},
"post_processor":{"type":"TemplateProcessing","single":[{"Sequence":{"id":"A","type_id":0}}],
"pair":[{"Sequence":{"id":"A","type_id":0}},{"SpecialToken":{"id":"s","type_id":0}},
{"Sequence":{"id":"B","type_id":1}}],"special_tokens":{"s":{"ids":[1]}}},
"model":{"vocab":{"a":0,"b":1,"ab":2,"Ġ":3,"Ġab":4},"merges":["a b","Ġ ab"],"ignore_merges":true})json";

constexpr std::string_view kByteFallbackParts = R"(
"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},{"type":"Strip"},
{"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Fuse"},
{"type":"Strip","content":" ","start":1,"stop":0}]},
"added_tokens":[{"content":"<s>","rstrip":true}],
"model":{"type":"BPE","unk_token":"?","byte_fallback":true,"fuse_unk":true,
"vocab":{"?":0,"<0x2C>":1,"<0xC3>":2,"▁":3,"a":4,"▁a":5},"merges":[["▁","a"]]})";

// The table turns a tab into "é".
constexpr std::string_view kUnigramParts = R"(
"normalizer":{"type":"Precompiled","precompiled_charsmap":"DAAAAAAgAAAJDQAAAAAAgMOpAA=="},
"pre_tokenizer":{"type":"Metaspace","replacement":"▁"},
"decoder":{"type":"Metaspace","replacement":"▁"},
"model":{"unk_id":0,"vocab":[["?",0.0],["▁",-1.5],["a",-2],["▁ab",-3.25e0],["é",-1]]})";

}  // namespace

Target tokenizer_target() {
  return {"tokenizer",
          read_tokenizer_json,
          {tokenizer_seed(kWordPieceParts), tokenizer_seed(kByteLevelParts),
           tokenizer_seed(kByteFallbackParts), tokenizer_seed(kUnigramParts)},
          {"NFKD",
           "NFKC",
           "Lowercase",
           "StripAccents",
           "Whitespace",
           "WhitespaceSplit",
           "Punctuation",
           "RobertaProcessing",
           "MergedWithNext",
           "MergedWithPrevious",
           "Contiguous",
           "Removed",
           R"("invert":true,)",
           R"("prepend_scheme":"first",)",
           R"("normalized":false,)",
           R"("byte_fallback":true,)",
           "null",
           "1048575",
           "-1e308",
           "\\u0000",
           "(?<=",
           "(a*)*",
           "\\\\p{Han}",
           "\xcc\x81",
           "\xea\xb0\x80"}};
}

Target vocab_target() {
  const std::string vocab = "[UNK]\n[CLS]\r\n[SEP]\na\n##b\n\1";
  return {"vocab",
          read_vocab_txt,
          {vocab + "{}\1ab [MASK]",
           vocab + R"({"do_lower_case":false,"sep_token":{"content":"a","lstrip":true},)"
                   R"("added_tokens_decoder":{"5":{"content":"x"}},"never_split":[],)"
                   R"("additional_special_tokens":["<s>"],"tokenizer_class":"BertTokenizer"})"},
          {"\n", "\"", "\\", "null", R"("strip_accents":true,)", R"("unk_token":"",)"}};
}

}  // namespace gpurun::fuzz
