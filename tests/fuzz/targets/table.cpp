#include <fmt/core.h>

#include "tests/fuzz/target.h"

namespace gpurun::fuzz {
namespace {

enum Variant : unsigned {
  kUnnamed = 1,
  kWithTest = 2,
  kText = 4,
  kRegression = 8,
  kGrouped = 16,
  kLatest = 32,
  kMissing = 64,
  kPretrained = 128,
};

constexpr const char* kSmallTokenizer =
    R"({"pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                  "max_input_chars_per_word": 9, "vocab": {"[UNK]": 0, "|": 1, "a": 2, "##a": 3}},
        "post_processor": {"type": "BertProcessing", "cls": ["|", 1], "sep": ["|", 1]}})";

/// What follows a form feed is the test file.
void read_table(std::string_view bytes) {
  const unsigned variant = take_variant(bytes);
  const auto has = [&](Variant part) { return (variant & part) != 0; };
  const std::size_t cut = has(kWithTest) ? bytes.find('\f') : std::string_view::npos;
  DataRequest request{.places = {.file = "job.yaml"}};
  DataSpec& spec = request.spec;
  spec.train.files = {scratch_file("train.csv", bytes.substr(0, cut))};
  if (has(kWithTest)) spec.test.files = {scratch_file("test.csv", bytes.substr(cut + 1))};
  spec.target = {has(kUnnamed) ? "c1" : "y"};
  if (has(kPretrained)) {
    request.pretrained = {
        .name = "model",
        .shape = {.kind = ShapeKind::tokens, .width = 8, .vocabulary = 4, .packed = true},
        .tokenizer = kSmallTokenizer};
    if (has(kText)) spec.text = {.column = "x", .second_column = "k"};
  } else if (has(kText)) {
    spec.text = {.column = has(kUnnamed) ? "c2" : "x",
                 .unit = has(kMissing) ? TextSpec::Unit::character : TextSpec::Unit::word};
  }
  if (has(kRegression)) spec.task = Task::regression;
  if (has(kGrouped) || has(kLatest)) {
    spec.validation = {.fraction = 0.3,
                       .by = has(kGrouped) ? ValidationSpec::By::group : ValidationSpec::By::last,
                       .column = "k"};
  }
  if (has(kMissing)) spec.missing = {"-1", "n.a."};
  prepare_and_check(request);
}

std::string seed(unsigned variant, std::string_view text) {
  return static_cast<char>(variant) + std::string(text);
}

}  // namespace

Target table_target() {
  const std::string plain = "x,k,y\n1.5,a,no\n,b,yes\n-1,\"a\",no\n4e2,c,yes\n";
  std::string longer = "id\tx\tk\ty\n";
  for (int row = 0; row < 60; ++row) {
    longer += fmt::format("{}\t{}\t{}\t{}\n", row, row % 9 == 0 ? -999 : row * 7 % 31,
                          row % 3 == 0 ? "a" : "b", row * row % 47);
  }
  return {
      "table",
      read_table,
      {seed(0, plain), seed(kGrouped | kMissing, plain), seed(0, gzipped(plain)),
       seed(kWithTest, plain + "\fy,k,x\nYES.,d,2\n"), seed(kRegression, longer),
       seed(0, "\xEF\xBB\xBFTitle\r\n\r\nx;k;y;\r\n1;\"a;\r\n\"\"b\";0;\r\n2;c;1;\r\n3;c;1;\r\n"),
       seed(kPretrained, plain), seed(kPretrained | kText, "x,k,y\n\" a\"\" \",aa ,0\n,a a a,1\n"),
       seed(kUnnamed, "a  1.0  2\nb  2.5  3\na  0.5  9\n"),
       seed(kLatest, "k|x|y\n2024-01-31|1|2.5\n2024-02-01T09:30:00|3|1\n2023-12-01|NA|7\n"),
       seed(kText, "y\tx\nham\tIt's \"fine\", caf\xC3\xA9\nspam\tWIN \xE4\xB8\xAD now!\n")},
      {",",        ";",       "\t",           "|",          "   ",      "\"",
       "\"\"",     "\r\n",    "\n\n",         "\f",         "NA",       "nan",
       "inf",      "1e308",   "-1e-320",      "1,5",        "1.234,5",  "1,234.5",
       "$",        "%",       "\xE2\x82\xAC", "\xFF\xFE",   "\xFE\xFF", "\xEF\xBB\xBF",
       "\xC2\xA0", "sep=;\n", "2024-02-29",   "31/12/1999", "12:30 PM", "Jan",
       "id"}};
}

}  // namespace gpurun::fuzz
