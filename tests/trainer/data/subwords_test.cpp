#include <fmt/core.h>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {
namespace {

using Ids = std::vector<std::int32_t>;
using Rows = std::vector<Ids>;

enum : std::int32_t {
  kUnk = 1,
  kCls,
  kSep,
  kGood,
  kBad,
  kFilm,
  kPlural,
  kNa,
  kSpace,
  kQuote,
  kIds
};

constexpr const char* kBertTokens =
    R"({"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]})";

/// It keeps case, and makes a token of each space.
std::string small_tokenizer(const std::string& post_processor = kBertTokens) {
  return R"({"added_tokens": [{"id": 3, "content": "[SEP]", "special": true, "normalized": false,
      "single_word": false, "lstrip": false, "rstrip": false}],
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[ \"]"}, "behavior": "Isolated",
      "invert": false},
    "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
      "max_input_chars_per_word": 100, "vocab": {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3,
      "good": 4, "bad": 5, "film": 6, "##s": 7, "NA": 8, " ": 9, "\"": 10}},
    "post_processor": )" +
         post_processor + "}";
}

PretrainedInput text_model() {
  return {.name = "tiny/bert",
          .shape = {.kind = ShapeKind::tokens, .width = 12, .vocabulary = kIds, .packed = true},
          .tokenizer = small_tokenizer()};
}

Rows rows_in(const Records& records) {
  const Ids all = values_of<std::int32_t>(records.inputs);
  Rows rows;
  for (std::int64_t row = 0; row < records.rows; ++row) {
    const auto record = std::span(all).subspan(row * records.format.values, records.format.values);
    const auto ids = record.subspan(1, records.length(row));
    rows.emplace_back(ids.begin(), ids.end());
    for (const std::int32_t rest : record.subspan(1 + ids.size())) EXPECT_EQ(rest, 0);
  }
  return rows;
}

class Subwords : public DataTest {
 protected:
  DataRequest job(std::string_view text) {
    DataRequest request = table(text);
    request.pretrained = text_model();
    return request;
  }
  /// Forty rows, with the row's number for each `{0}` and its parity for each `{1}`.
  DataRequest job(const std::string& header, std::string_view row) {
    std::string text = header + ",y\n";
    for (int i = 0; i < 40; ++i) {
      text += fmt::format(fmt::runtime(row), i, i % 2) + (i % 3 == 0 ? ",a\n" : ",b\n");
    }
    return job(text);
  }
};

TEST_F(Subwords, CellsKeepTheirCaseAndSpaces) {
  DataRequest request = job(
      "t,y\ngood films,a\nNA,b\n,a\nGood,b\n bad ,a\n\" \"\"bad\"\" \",b\nbad[SEP],a\nnone,b\n");
  request.spec.missing = {"none"};
  request.spec.text = TextSpec{.column = "t"};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(rows_in(dataset.train), (Rows{{kCls, kGood, kSpace, kFilm, kPlural, kSep},
                                          {kCls, kNa, kSep},
                                          {kCls, kSep},
                                          {kCls, kUnk, kSep},
                                          {kCls, kSpace, kBad, kSpace, kSep},
                                          {kCls, kSpace, kQuote, kBad, kQuote, kSpace, kSep},
                                          {kCls, kBad, kSep, kSep},
                                          {kCls, kSep}}));
  EXPECT_EQ(values_of<std::int32_t>(dataset.train.targets), (Ids{0, 1, 0, 1, 0, 1, 0, 1}));
  EXPECT_EQ(dataset.input, text_model().shape);
  EXPECT_EQ(dataset.train.format, (RecordFormat{Encoding::packed, 8, 0, 8}));
  EXPECT_EQ(dataset.resolved.text, (TextSpec{.column = "t", .length = 12}));
  EXPECT_EQ(said(dataset, "texts_cut"), "");

  const Preprocessing stored = read_preprocessing(open_dataset(dataset.store).preprocessing, "");
  EXPECT_EQ(stored.input, dataset.input);
  EXPECT_EQ(stored.format(), (RecordFormat{Encoding::packed, 13, 0, 13}));
  EXPECT_EQ(stored.subwords->tokenizer_json, small_tokenizer());
  EXPECT_TRUE(dataset.preprocessing.starts_with(R"({"version":4,)"));
  expect_reproducible(request, dataset);
}

TEST_F(Subwords, TheLongestRowOfAnySplitSetsTheRecordAndLongerTextsAreCut) {
  DataRequest request = job("t,y\ngood,a\nbad,b\n");
  request.spec.test.files = {write("test.csv", "t,y\ngood bad,a\ngood bad film,b\n")};
  request.spec.text = TextSpec{.length = 5};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.train.format.values, 6);
  EXPECT_EQ(rows_in(dataset.test), Rows(2, {kCls, kGood, kSpace, kBad, kSep}));
  EXPECT_EQ(said(dataset, "texts_cut"), "1 of 4 texts cut to 5 tokens\n");
}

TEST_F(Subwords, APairIsMarkedAndLosesItsLongerTextFirst) {
  DataRequest request = job("q,n,r,y\ngood,1,bad,a\ngood bad film,2,films,b\n");
  request.spec.text = TextSpec{.column = "q", .length = 8, .second_column = "r"};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(rows_in(dataset.train), (Rows{{kCls, kGood, kSep, kBad | kMarked, kSep | kMarked},
                                          {kCls, kGood, kSpace, kBad, kSep, kFilm | kMarked,
                                           kPlural | kMarked, kSep | kMarked}}));
  EXPECT_EQ(dataset.resolved.text, request.spec.text);
  onnx::Writer graph;
  EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").subwords->export_to(graph),
            (Strings{"input_ids", "attention_mask", "token_type_ids"}));

  request.pretrained.reset();
  EXPECT_TRUE(mentions(refusal(request), "only a pretrained model takes a pair"));
  request.inherited_preprocessing = dataset.preprocessing;
  request.spec.text.reset();
  EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
}

TEST_F(Subwords, TheTextIsFoundBesideOtherColumns) {
  const struct {
    const char* header;
    const char* row;
  } cases[] = {
      {"t", "good"},
      {"id,n,day,shop,name,t", "r{0},{0}.5,01/02/2024,New York,Ann B{0},a good film of {0}"},
      {"title,t", "so good {0},it is a good film of {0}"},
      {"sku,shop,t", "X{0},s{1},good film{1}"},
      {"shop,t", "shop {1},film {0}"},
      {"shop,t", "s{1},\u8fd9\u90e8\u7535\u5f71\u5f88\u597d\u770b{0}"},
      {"user_id,n,t", "u{0},{0},film{1}"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.header);
    DataRequest request = job(c.header, c.row);
    request.spec.validation.fraction = 0.2;
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.resolved.text->column, "t");
    EXPECT_EQ(said(dataset, "columns_left_out").empty(), dataset.columns.size() == 2);
    expect_reproducible(request, dataset);
  }
  const std::string unclear = refusal(job("q,shop,r", "is it film {0},s{1},it is film {0}"));
  EXPECT_TRUE(mentions(unclear, "'q', 'r' may each be the text"));
  EXPECT_TRUE(mentions(unclear, "`data.text.column`"));
  EXPECT_TRUE(mentions(refusal(job("n,m", "{0},{1}")), "tiny/bert takes texts"));
  EXPECT_TRUE(mentions(refusal(job("file", "{0}.jpg")), "'file' names image files"));
}

TEST_F(Subwords, WhatCannotWorkIsRefused) {
  const auto text = [](const TextSpec& spec) {
    return [spec](DataRequest& request) { request.spec.text = spec; };
  };
  const struct {
    std::function<void(DataRequest&)> change;
    const char* error;
  } cases[] = {
      {text({.unit = TextSpec::Unit::word}), "`data.text.unit` has no effect"},
      {text({.vocabulary = 100}), "`data.text.vocabulary` has no effect"},
      {text({.length = 13}), "tiny/bert takes at most 12 tokens"},
      {text({.length = 2}), "no room for text"},
      {text({.column = "t", .second_column = "t"}), "named twice"},
      {text({.column = "e"}), "all training texts are empty"},
      {[](DataRequest& r) { r.spec.image.emplace(); }, "tiny/bert takes texts"},
      {[](DataRequest& r) {
         r.spec.train = {{}, r.spec.train.files[0], r.spec.train.files[0]};
       },
       "tiny/bert takes texts, and the data is arrays"},
      {[](DataRequest& r) { r.pretrained->shape.vocabulary = kFilm; }, "gives the id 6"},
      {[](DataRequest& r) { r.pretrained->tokenizer = small_tokenizer("null"); }, "train.csv:3"},
      {[](DataRequest& r) {
         r.pretrained->tokenizer = small_tokenizer(
             R"({"type": "TemplateProcessing", "special_tokens": {},
                 "single": [{"Sequence": {"id": "A", "type_id": 2}}],
                 "pair": [{"Sequence": {"id": "A", "type_id": 0}},
                          {"Sequence": {"id": "B", "type_id": 1}}]})");
       },
       "the token type 2"},
  };
  for (const auto& c : cases) {
    DataRequest request = job("t,e,y\nfilm,,a\n,,b\n");
    c.change(request);
    EXPECT_TRUE(mentions(refusal(request), c.error));
  }
}

TEST_F(Subwords, TheStoreGoesByTheModelsInputAndNotByItsName) {
  DataRequest request = job("t,y\ngood,a\nbad,b\n");
  const Dataset first = prepare_dataset(request);
  request.pretrained->name = "another";
  EXPECT_EQ(prepare_dataset(request).store, first.store);
  request.spec.encoding = "latin1";
  EXPECT_EQ(prepare_dataset(request).fingerprint, first.fingerprint);
  request.pretrained->tokenizer += " ";
  EXPECT_NE(prepare_dataset(request).fingerprint, first.fingerprint);
  request.pretrained = text_model();
  --request.pretrained->shape.width;
  EXPECT_NE(prepare_dataset(request).fingerprint, first.fingerprint);
}

TEST_F(Subwords, ThreadsAndBatchesChangeNothing) {
  const Strings words = {"good", "bad", "film"};
  std::string text = "t,y\n";
  Rows expected;
  for (int i = 0; i < 60'000; ++i) {
    text += fmt::format("{} {},{}\n", words[i % 3], words[i / 7 % 3], i % 2);
    expected.push_back({kCls, kGood + i % 3, kSpace, kGood + i / 7 % 3, kSep});
  }
  DataRequest request = job(text);
  request.context.threads = 3;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_TRUE(rows_in(dataset.train) == expected);
  EXPECT_EQ(dataset.train.classes().back(), 1);
}

TEST_F(Subwords, PoorTextsGetWarnings) {
  EXPECT_TRUE(
      mentions(said(prepare_dataset(job("t,y\n,a\n,b\ngood,a\n")), "mostly_padding"), "66%"));
  EXPECT_TRUE(
      mentions(said(prepare_dataset(job("t,y\ngood,a\ngood,b\n")), "identical_inputs"), "all"));
  DataRequest foreign = job("t,y\nx,a\nz,b\n");
  foreign.spec.header = true;
  foreign.pretrained->tokenizer = small_tokenizer("null");
  EXPECT_TRUE(mentions(said(prepare_dataset(foreign), "mostly_unknown"), "100%"));
  EXPECT_TRUE(prepare_dataset(job("t,y\ngood,a\nbad,b\n")).warnings.empty());
}

TEST_F(Subwords, FoldersOfTextsAreFittedAndInherited) {
  write("set/a/1.txt", "good films\n");
  write("set/b/1.txt", "bad\n");
  DataRequest request{.pretrained = text_model()};
  request.spec.train.files = {folder / "set"};
  request.spec.validation.fraction = 0;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(rows_in(dataset.train),
            (Rows{{kCls, kGood, kSpace, kFilm, kPlural, kSep}, {kCls, kBad, kSep}}));
  expect_reproducible(request, dataset);
  request.pretrained.reset();
  request.inherited_preprocessing = dataset.preprocessing;
  EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
}

}  // namespace
}  // namespace gpurun
