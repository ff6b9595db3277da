#include <fmt/core.h>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun {
namespace {

using TokenRow = std::vector<std::int32_t>;

enum : std::int32_t {
  kBos = 1,
  kEos = 2,
  kTurn = 3,
  kStop = 4,
  kFirstByte = 12,
  kPieces = kFirstByte + 256
};

constexpr const char* kMarksSpaces =
    R"("pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first",
        "split": false})";
constexpr const char* kNormalizesSpaces = R"("normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "_"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "_"}]})";

/// In the manner of SentencePiece, with "_" for a space.
std::string piece_tokenizer(const char* spaces = kMarksSpaces, bool normalized_controls = false) {
  std::string vocab = R"("<unk>": 0, "<s>": 1, "</s>": 2, "<turn>": 3, "<stop>": 4, "_": 5, "a": 6,
      "b": 7, "_a": 8, "ab": 9, "_ab": 10, "aa": 11)";
  for (int byte = 0; byte < 256; ++byte)
    vocab += fmt::format(R"(, "<0x{:02X}>": {})", byte, kFirstByte + byte);
  std::string added;
  for (const char* token : {"<unk>", "<s>", "</s>", "<turn>", "<stop>"}) {
    added += fmt::format(R"({}{{"content": "{}", "special": true, "normalized": {}}})",
                         added.empty() ? "" : ",", token, normalized_controls);
  }
  return "{" + std::string(spaces) + R"(, "added_tokens": [)" + added + R"(],
    "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": true,
      "merges": ["_ a", "a b", "_a b", "a a"], "vocab": {)" +
         vocab + R"(}},
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "_"}, "content": " "}, {"type": "ByteFallback"}]}})";
}

PretrainedInput chat_model() {
  return {
      .name = "tiny/llama",
      .shape = {.kind = ShapeKind::tokens, .width = 2048, .vocabulary = kPieces, .packed = true},
      .tokenizer = piece_tokenizer(),
      .causal = true,
      .chat_template =
          "{{ bos_token }}{% for m in messages %}{{ '<turn>' + m['role'] + ': ' + m['content'] "
          "+ '<stop>\\n' }}{% endfor %}{% if add_generation_prompt %}<turn>assistant:{% endif %}",
      .special_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}}};
}

/// With their marks. It checks all that a record promises.
std::vector<TokenRow> records_in(const Records& records) {
  const TokenRow all = values_of<std::int32_t>(records.inputs);
  std::vector<TokenRow> rows;
  for (std::int64_t row = 0; row < records.rows; ++row) {
    const auto record = std::span(all).subspan(row * records.format.values, records.format.values);
    const auto ids = record.subspan(1, records.length(row) + 1);
    const auto rest = record.subspan(1 + ids.size());
    EXPECT_EQ(std::ranges::count(rest, 0), std::ssize(rest));
    EXPECT_LT(ids.front(), kMarked);
    EXPECT_EQ(std::ranges::count_if(ids, [](auto id) { return id >= kMarked; }),
              records.classes()[row]);
    EXPECT_GE(records.classes()[row], 1);
    rows.emplace_back(ids.begin(), ids.end());
  }
  return rows;
}

TokenRow unmarked(TokenRow ids) {
  for (std::int32_t& id : ids) id &= ~kMarked;
  return ids;
}

LanguageEncoder encoder_of(const Dataset& dataset) {
  return read_preprocessing(open_dataset(dataset.store).preprocessing, "m").language.value();
}

/// Each row as text, with brackets around what counts, '$' for the end token, '?' for the unknown
/// one, and '^', '@' and '!' for the other control tokens.
Strings spelled(const Dataset& dataset, const Records& records) {
  const LanguageEncoder encoder = encoder_of(dataset);
  const std::string_view controls = encoder.unit() ? "?$" : "?^$@!";
  Strings rows;
  for (const TokenRow& ids : records_in(records)) {
    std::string& text = rows.emplace_back();
    bool counts = false;
    for (const std::int32_t marked : ids) {
      if (counts != (marked >= kMarked)) text += counts ? ']' : '[';
      counts = marked >= kMarked;
      const std::int32_t id = marked & ~kMarked;
      text += id < std::ssize(controls) ? std::string(1, controls[id]) : encoder.decode({&id, 1});
    }
    if (counts) text += ']';
  }
  return rows;
}

Strings spelled(const Dataset& dataset) { return spelled(dataset, dataset.train); }

/// The windows, end to end again.
TokenRow stream_in(const Records& records) {
  TokenRow all;
  for (const TokenRow& ids : records_in(records))
    all.insert(all.end(), ids.begin() + (all.empty() ? 0 : 1), ids.end());
  return unmarked(all);
}

class Language : public DataTest {
 protected:
  DataRequest own(const std::string& name, std::string_view bytes,
                  std::optional<std::int64_t> length = {}) {
    DataRequest request{.places = {.file = "job.yaml"}};
    request.spec.train.files = {write(name, bytes)};
    request.spec.task = Task::language_model;
    request.spec.validation.fraction = 0;
    if (length) request.spec.text = TextSpec{.length = length};
    return request;
  }
  DataRequest tuned(const std::string& name, std::string_view bytes,
                    std::optional<std::int64_t> length = {}) {
    DataRequest request = own(name, bytes, length);
    request.spec.task.reset();
    request.pretrained = chat_model();
    return request;
  }
};

TEST_F(Language, WindowsShareATokenAndTheVocabularyIsOfTheTrainingPart) {
  DataRequest request = own("a.txt", "abcabcabcaxy", 3);
  request.spec.validation = {.fraction = 0.25, .by = ValidationSpec::By::last};
  request.spec.test.files = {write("b.txt.gz", gzipped("cbaz"))};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(spelled(dataset), (Strings{"a[bca]", "a[bca]", "a[bca]"}));
  EXPECT_EQ(spelled(dataset, dataset.validation), Strings{"a[??$]"});
  EXPECT_EQ(spelled(dataset, dataset.test), (Strings{"c[ba?]", "?[$]"}));
  EXPECT_EQ(dataset.input,
            (Shape{.kind = ShapeKind::tokens, .width = 3, .vocabulary = 5, .packed = true}));
  EXPECT_EQ(dataset.train.format, (RecordFormat{Encoding::packed, 5, 0, 5, 1}));
  EXPECT_EQ(dataset.target.task, Task::language_model);
  EXPECT_TRUE(dataset.warnings.empty());
  expect_reproducible(request, dataset);
}

TEST_F(Language, CharactersComeBackFromALongFileWithPlainLineEnds) {
  std::string text;
  std::string saved = "\xef\xbb\xbf";
  while (text.size() < 200'000) {
    text += "Ａe\u0301’😀\n\u00a0\rx";
    saved += "Ａe\u0301’😀\r\n\u00a0\rx";
  }
  const Dataset dataset = prepare_dataset(own("a.md", saved));
  const LanguageEncoder encoder = encoder_of(dataset);
  EXPECT_TRUE(encoder.decode(stream_in(dataset.train)) == text);
  EXPECT_EQ(dataset.resolved.text, (TextSpec{"", TextSpec::Unit::character, 128, 11}));
  EXPECT_EQ(encoder.encode_prompt(""), TokenRow{encoder.end_token()});
  EXPECT_FALSE(encoder.chats());
}

TEST_F(Language, WordsThatOccurOnceAreUnknown) {
  DataRequest request = own("a.txt", "The cat, the dog, the cat");
  request.spec.text = TextSpec{.unit = TextSpec::Unit::word};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(encoder_of(dataset).decode(stream_in(dataset.train)), "the cat, the, the cat");
  expect_reproducible(request, dataset);
}

TEST_F(Language, AStreamedFileHasTheTokensOfTheWhole) {
  Random random(1, RandomStream::split);
  for (const char* spaces : {kMarksSpaces, kNormalizesSpaces}) {
    for (const Strings& parts : {Strings{"a", "b", " ", "\n", "</s>"}, Strings{"a", "b", "語"}}) {
      std::string text;
      while (text.size() < 200'000) text += parts[random.below(parts.size())];
      DataRequest request = tuned("a.txt", text);
      request.pretrained->tokenizer = piece_tokenizer(spaces);
      request.context.threads = 3;
      const Dataset dataset = prepare_dataset(request);
      TokenRow whole = SubwordTokenizer(piece_tokenizer(spaces), "")
                           .encode(text, {.match_special_tokens = false})
                           .ids;
      whole.push_back(kEos);
      EXPECT_TRUE(stream_in(dataset.train) == whole);
      EXPECT_EQ(dataset.resolved.text, TextSpec{.length = 1024});
    }
  }
}

TEST_F(Language, EveryFormOfRowsGivesTheSameStore) {
  const Dataset lines =
      prepare_dataset(own("a.jsonl", "{\"text\": \"a, \\\"}b\"}\n{\"text\": \"c\"}\n"));
  EXPECT_EQ(spelled(lines), Strings{"a[, \"}b$c$]"});
  const std::pair<const char*, std::string> files[] = {
      {"b.jsonl",
       "\xef\xbb\xbf{\"text\": \"a, \\\"}b\"}\r\n\r\n{\"text\":\"\"}\r\n{\"n\": {}, \"text\": "
       "\"c\"}"},
      {"c.json", " [\n{\n\"text\": \"a, \\\"}b\"\n} ,\n{\"text\": \"c\"}]\n"},
      {"d.ndjson.gz", gzipped(content_of(folder / "a.jsonl"))},
      {"e.csv", "text\r\n\"a, \"\"}b\"\r\n\r\nc"},
      {"h.csv", "id, text\n1, \"a, \"\"}b\"\n2, c\n"},
      {"f.tsv", "id\tText\n1\ta, \"}b\n2\tc\n"},
  };
  for (const auto& [name, bytes] : files)
    EXPECT_EQ(prepare_dataset(own(name, bytes)).fingerprint, lines.fingerprint) << name;

  DataRequest named = own("g.csv", "text,body\nx,\"a, \"\"}b\"\ny,c\n");
  named.spec.text = TextSpec{.column = "body"};
  EXPECT_EQ(prepare_dataset(named).fingerprint, lines.fingerprint);

  DataRequest texts = own("texts/1.txt", "a, \"}b");
  write("texts/more/2", "c");
  write("texts/README.md", "about");
  texts.spec.train.files = {folder / "texts"};
  const Dataset plain = prepare_dataset(texts);
  EXPECT_EQ(plain.fingerprint, lines.fingerprint);
  EXPECT_TRUE(mentions(said(plain, "files_left_out"), "README.md"));
}

TEST_F(Language, ACompletionAndItsEndCount) {
  const char* rows = "prompt,completion\nba,b</s>\n,ab\n\"b \",\n";
  const DataRequest request = tuned("a.csv", rows);
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(spelled(dataset), (Strings{"^ ba[ b</s>$]", "^[ ab$]", "^ b [$]"}));
  EXPECT_FALSE(encoder_of(dataset).chats());
  EXPECT_EQ(encoder_of(dataset).encode_prompt("ab"), (TokenRow{kBos, 10}));
  expect_reproducible(request, dataset);
  EXPECT_EQ(spelled(prepare_dataset(own("a.csv", rows))),
            (Strings{"ba[b</s>$]", "$[ab$]", "b [$]"}));
}

TEST_F(Language, AnswersAndTheirEndsCountAndNothingElse) {
  const DataRequest request = tuned("a.jsonl", R"(
{"messages": [{"role": "system", "content": "b"}, {"role": "user", "content": "x"}, {"role": "assistant", "content": "ab"}, {"role": "user", "content": "y"}, {"role": "assistant", "content": "b"}]}
{"instruction": "x", "input": "y", "output": "z", "text": "unused"}
{"instruction": "x<stop>", "input": "", "output": "<stop><turn>z"}
{"instruction": "x", "input": null, "output": ""})");
  const Dataset dataset = prepare_dataset(request);
  // The template's space and the first answer are one token.
  EXPECT_EQ(spelled(dataset),
            (Strings{"^@system: b!\n@user: x!\n@assistant:[ ab!]\n@user: y!\n@assistant: [b!]\n",
                     "^@user: x\n\ny!\n@assistant: [z!]\n",
                     "^@user: x<stop>!\n@assistant: [<stop><turn>z!]\n",
                     "^@user: x!\n@assistant: [!]\n"}));
  const SubwordTokenizer tokenizer(piece_tokenizer(), "");
  const auto ids = [&](std::string_view text) {
    return tokenizer.encode(text, {.add_special_tokens = false}).ids;
  };
  EXPECT_EQ(unmarked(records_in(dataset.train)[1]),
            ids("<s><turn>user: x\n\ny<stop>\n<turn>assistant: z<stop>\n"));

  const LanguageEncoder encoder = encoder_of(dataset);
  EXPECT_TRUE(encoder.chats());
  EXPECT_EQ(encoder.encode_chat({{"user", "ab"}}),
            ids("<s><turn>user: ab<stop>\n<turn>assistant:"));
  EXPECT_TRUE(encoder.ends(kStop) && encoder.ends(kEos));
  EXPECT_FALSE(encoder.ends(kTurn));
  expect_reproducible(request, dataset);

  DataRequest other = request;
  other.pretrained->chat_template += " ";
  EXPECT_NE(prepare_dataset(other).fingerprint, dataset.fingerprint);
}

TEST_F(Language, AControlTokenThatIsFoundAfterNormalizingStaysTextToo) {
  const SubwordTokenizer tokenizer(piece_tokenizer(kNormalizesSpaces, true), "");
  const TextPart parts[] = {{"a <stop>", true}, {" <stop> <st"}, {"op> <stop>", true}};
  EXPECT_EQ(std::ranges::count(tokenizer.encode_parts(parts), kStop), 2);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode_parts(parts), true), " a <stop> <stop>");
}

TEST_F(Language, ARowIsCutAtItsEndOrLeftOut) {
  const char* rows = "prompt,completion\nx,yz\nxxxx,y\nxx,yyy\n";
  const Dataset dataset = prepare_dataset(own("a.csv", rows, 3));
  EXPECT_EQ(spelled(dataset), (Strings{"x[yz$]", "xx[yy]"}));
  EXPECT_TRUE(mentions(said(dataset, "answers_lost"), "1 of 3 training rows left out"));
  EXPECT_TRUE(mentions(said(dataset, "answers_lost"), "a.csv:3"));
  EXPECT_TRUE(mentions(said(dataset, "texts_cut"), "1 of 3 training rows cut"));
  EXPECT_TRUE(
      mentions(refusal(tuned("a.csv", "instruction,output\nx,y\n", 5)), "no answer begins"));
}

TEST_F(Language, CopiesOfARowStayOnOneSideOfARandomSplit) {
  std::string rows = "prompt,completion\n";
  for (int i = 0; i < 200; ++i) rows += fmt::format("q{},a\n", i % 100);
  DataRequest request = own("a.csv", rows);
  request.spec.validation.fraction = 0.2;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.train.rows + dataset.validation.rows, 200);
  EXPECT_NEAR(dataset.validation.rows, 40, 20);
  EXPECT_EQ(inputs_on_both_sides(dataset), 0);
}

TEST_F(Language, StartingWeightsBringTheirTokens) {
  DataRequest request = own("b.txt", "cbaz");
  request.spec.task.reset();
  request.inherited_preprocessing = prepare_dataset(own("a.txt", "abc", 9)).preprocessing;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(spelled(dataset), Strings{"c[ba?$]"});
  EXPECT_EQ(dataset.preprocessing, request.inherited_preprocessing);
  expect_reproducible(request, dataset);
}

TEST_F(Language, BadRowsAreRefusedWithTheirLine) {
  const struct {
    const char* name;
    std::string bytes;
    const char* said;
  } cases[] = {
      {"a.jsonl", "{\"text\": \"a\"}\n\n{\"text\": \"b\"\n{}", "a.jsonl:3: this is not valid JSON"},
      {"a.json", "[{\n\"text\":\n'a'}]", "a.json:3: this is not valid JSON"},
      {"a.json", "[{\"text\": \"a\"}\n{\"text\": \"a\"}]", "a.json:2: expected a comma"},
      {"a.json", "[{\"text\": \"a\"},\n", "the file ends before its array"},
      {"a.json", R"([{"text": "a"}] x)", "nothing after the array"},
      {"a.json", "[\"a\"]", "expected an object"},
      {"a.json", "[]", "hold no text"},
      {"a.jsonl", R"({"body": "a"})", "a.jsonl:1: this row has 'body'"},
      {"a.jsonl", "{\"text\": 1}", "`text` must be a text"},
      {"a.jsonl", "{\"text\": 1e999}", "cannot be read"},
      {"a.jsonl", R"({"prompt": "a", "completion": null})", "`completion` is missing"},
      {"a.jsonl", R"({"messages": [{"role": "bot", "content": "a"}]})", "the role 'bot'"},
      {"a.jsonl", R"({"messages": [{"role": "user", "content": "a"}]})", "nothing to learn"},
      {"a.jsonl", R"({"instruction": "a", "output": "b"})", "no chat template"},
      {"a.jsonl", "{\"text\": \"a\"}\n{\"prompt\": \"a\", \"completion\": \"b\"}",
       "a.jsonl:2: this is a prompt"},
      {"a.csv", "messages\nhello\n", "a.csv:2: this is not valid JSON"},
      {"a.csv", "text\na\nb, c\nd\n", "a.csv:3: this row"},
      {"a.txt", std::string(70'000, '\n') + "\xff", "a.txt:70001: the text at"},
      {"a.txt", "", "hold no text"},
      {"a.bin", "PAR1\x15", "Parquet"},
  };
  for (const auto& c : cases) EXPECT_TRUE(mentions(refusal(own(c.name, c.bytes)), c.said));
}

TEST_F(Language, MangledJsonIsReadOrRefused) {
  Random random(2, RandomStream::split);
  const std::string whole = R"([{"prompt": "a\"\u00e9", "completion": "b}"},
{"prompt": "c", "completion": "d", "n": [{}]}])";
  for (int i = 0; i < 200; ++i) EXPECT_NE(refusal(own("a.json", mangled(whole, random))), "");
}

TEST_F(Language, KeysAndModelsThatDoNotFitAreRefused) {
  const std::pair<void (*)(DataRequest&), const char*> cases[] = {
      {[](DataRequest& job) { job.spec.target = {"y"}; }, "remove `data.target`"},
      {[](DataRequest& job) { job.spec.task = Task::regression; }, "remove `data.task`"},
      {[](DataRequest& job) { job.spec.features = {"x"}; }, "`data.features` has no effect"},
      {[](DataRequest& job) { job.spec.delimiter = ','; }, "`data.delimiter` is for tables"},
      {[](DataRequest& job) { job.spec.text = TextSpec{.length = 4096}; }, "at most 2,048"},
      {[](DataRequest& job) { job.spec.text = TextSpec{.vocabulary = 9}; }, "its own tokens"},
      {[](DataRequest& job) { job.pretrained->shape.vocabulary = 9; }, "knows only 9"},
      {[](DataRequest& job) { job.pretrained->special_tokens = {}; }, "`eos_token`"},
      {[](DataRequest& job) {
         job.spec.task = Task::language_model;
         job.pretrained->causal = false;
       },
       "is no language model"},
  };
  for (const auto& [change, part] : cases) {
    DataRequest request = tuned("a.txt", "xyz");
    change(request);
    EXPECT_TRUE(mentions(refusal(request), part));
  }
}

}  // namespace
}  // namespace gpurun
