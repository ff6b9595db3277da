// The same table, as other programs and countries write it.
#include <fmt/core.h>
#include <iconv.h>

#include <cmath>

#include "tests/trainer/data/dialect_fixture.h"

namespace gpurun {
namespace {

using namespace std::string_literals;

std::string encoded(std::string text, const char* encoding) {
  iconv_t converter = ::iconv_open(encoding, "UTF-8");
  std::string bytes(text.size() * 4 + 4, '\0');
  char* in = text.data();
  char* out = bytes.data();
  std::size_t in_left = text.size();
  std::size_t out_left = bytes.size();
  EXPECT_EQ(::iconv(converter, &in, &in_left, &out, &out_left), 0U);
  ::iconv_close(converter);
  return bytes.substr(0, bytes.size() - out_left);
}

/// One way to save a table, drawn at random.
struct Style {
  explicit Style(Random& random) : draw(random) {}

  template <typename Value>
  Value any(std::initializer_list<Value> values) {
    return values.begin()[draw.below(values.size())];
  }

  std::string number(std::int64_t cents) const {
    std::string text = std::to_string(std::abs(cents) / 100);
    for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, group);
    text += fmt::format("{}{:02}", decimal, std::abs(cents) % 100);
    if (ornament == 1) text = "$" + text;
    if (ornament == 2) text += " €";
    if (cents >= 0) return text;
    return ornament == 3 ? "(" + text + ")" : "-" + text;
  }

  std::string date(int year, int month, int day) const {
    const std::string name = "JanFebMarAprMayJunJulAugSepOctNovDec"s.substr(month * 3 - 3, 3);
    return fmt::format(fmt::runtime(date_form), year, month, day, name, year % 100);
  }

  std::string row(const Strings& cells) const {
    std::string line;
    for (const std::string& cell : cells) {
      const bool quoted = quotes_all || cell.find(delimiter) != std::string::npos;
      line += (quoted ? '"' + cell + '"' : cell) + delimiter + (padded ? " " : "");
    }
    if (!trailing) line.erase(line.rfind(delimiter));
    return line + line_end;
  }

  Random& draw;
  char delimiter = any({',', ';', '\t', '|'});
  char decimal = any({'.', ','});
  std::string group = any<const char*>({"", decimal == '.' ? "," : ".", " ", "'", "\u00a0"});
  int ornament = any({0, 0, 1, 2, 3});
  const char* date_form =
      any({"{0}/{1:02}/{2:02}", "{2:02}/{1:02}/{0}", "{1}/{2}/{0}", "{2}.{1}.{0}", "{2} {3} {0}",
           "{3} {2}, {0}", "{2:02}-{3}-{4:02}", "{1}/{2}/{4:02}"});
  const char* line_end = any({"\n", "\r\n", "\r"});
  const char* encoding = any({"UTF-8", "UTF-16", "UTF-16LE", "UTF-16BE", "WINDOWS-1252"});
  bool quotes_all = any({false, true});
  bool padded = any({false, true});
  bool trailing = any({false, true});
  const char* above = any({"", "", "Sales report", "# exported today"});
  const char* below = any({"", "", "Source: our own books", "(30 rows)"});
};

TEST_F(Dialects, ARandomTableInARandomDialectGivesTheCleanFilesRecords) {
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    Random random(seed, RandomStream::shuffle);
    Style style(random);
    std::string clean = "amount,day,city,y\n";
    std::string saved = style.above + std::string(style.line_end);
    saved += style.row({"amount", "day", "city", "y"});
    for (int row = 0; row < 30; ++row) {
      const std::int64_t cents = std::int64_t{random.below(1U << (1 + random.below(30)))} - 300;
      const int year = 2000 + static_cast<int>(random.below(30));
      const int month = 1 + static_cast<int>(random.below(12));
      const int day = row == 29 ? 28 : 1 + static_cast<int>(random.below(28));
      const std::string city = style.any({"Köln", "New York", "São Paulo"});
      const std::string label = row % 2 == 0 ? "oui" : "déjà";
      const bool gap = random.below(10) == 0;
      const std::string plain = fmt::format("{:.2f}", static_cast<double>(cents) / 100);
      clean +=
          fmt::format("{},{}-{:02}-{:02},{},{}\n", gap ? "" : plain, year, month, day, city, label);
      saved +=
          style.row({gap ? "NA" : style.number(cents), style.date(year, month, day), city, label});
    }
    saved += style.below;
    SCOPED_TRACE(saved);
    const Dataset expected = prepare_dataset(table(clean));
    DataRequest request = table(encoded(saved, style.encoding));
    // UTF-16 of no stated order has a byte-order mark.
    if (style.encoding != "UTF-8"s && style.encoding != "UTF-16"s)
      request.spec.encoding = style.encoding;
    const Dataset dataset = prepare_dataset(request);
    ASSERT_EQ(values_of<std::int32_t>(dataset.train.inputs),
              values_of<std::int32_t>(expected.train.inputs));
    EXPECT_EQ(dataset.target.classes, expected.target.classes);
    // An empty column is one more name, which input without a header must account for.
    EXPECT_EQ(dataset.fingerprint == expected.fingerprint, !style.trailing);
    EXPECT_TRUE(dataset.warnings.empty());
    if (seed % 4 == 0) expect_reproducible(request, dataset);

    request.spec.test.files = {write("test.csv", content_of(folder / "train.csv"))};
    write("train.csv", "\xef\xbb\xbf" + clean);
    EXPECT_EQ(values_of<std::int32_t>(prepare_dataset(request).test.inputs),
              values_of<std::int32_t>(expected.train.inputs));
  }
}

TEST_F(Dialects, AnotherFileHasItsOwnDialectAndTheTrainingFileBreaksTies) {
  DataRequest request = table("x;y\n1,5;0,5\n2000,5;1,5\n7;1\n");
  const std::pair<const char*, double> cases[] = {{"x;y\n1.250;1\n", 1250},
                                                  {"x\ty\n1,250\t1\n", 1.25},
                                                  {"x,y\n1.250,0.5\n", 1.25},
                                                  {"y;x\n1.0;1,250\n", 1250}};
  for (const auto& [text, value] : cases) {
    request.spec.test.files = {write("test.csv", text)};
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(first_feature(dataset, dataset.test), Numbers{value}) << text;
    EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").dialect.decimal, ',');
    expect_reproducible(request, dataset);
  }
  request = table("x,y\n1/31/2024,a\n3/1/2024,b\n");
  for (const char* text :
       {"x,y\n02/03/2024,a\n", "x,y\n03/02/2024,a\n13/02/2024,a\n", "x,y\n45325,a\n"}) {
    request.spec.test.files = {write("test.csv", text)};
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dates_in(dataset, dataset.test).front(), "2024-02-03") << text;
  }
  write("train.csv", "x,y\n2024-01-31,a\n2024-03-01,b\n");
  write("test.csv", "x,y\n02/03/2024,a\n");
  EXPECT_TRUE(mentions(refusal(request), "test.csv:2: '02/03/2024'"));
}

TEST_F(Dialects, JoinedFilesAndShuffledRowNamesAreRead) {
  const std::string part = "\xef\xbb\xbfx,y\n1,a\n5,b\n";
  EXPECT_EQ(numbers_in(table(part + part)), (Numbers{1, 5, 1, 5}));
  EXPECT_EQ(numbers_in(table("\"x\" \"y\"\n\"7\" 1.5 0\n\"2\" 3 1\n\"5\" 2 0\n")),
            (Numbers{1.5, 3, 2}));
}

TEST_F(Dialects, TheEncodingIsUtf8OrMarkedOrStated) {
  std::string text = "x,y\n";
  while (text.size() < 300'000) text += "1,plain\n";
  DataRequest request = table(encoded(text + "2,Köln €\n", "WINDOWS-1252"));
  EXPECT_TRUE(mentions(refusal(request), "train.csv:37502: "));
  request.spec.encoding = "windows-1252";
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.target.classes, (Strings{"Köln €", "plain"}));
  while (text.size() < 600'000) text += "2,😀é\n";  // Characters straddle every kind of buffer.
  const std::string expected = prepare_dataset(table(text)).fingerprint;
  for (const char* encoding : {"UTF-16", "UTF-32"}) {
    EXPECT_EQ(prepare_dataset(table(encoded(text, encoding))).fingerprint, expected);
  }
  EXPECT_TRUE(mentions(refusal(table(encoded("x,y\n1,a\n2,b", "UTF-16") + "c")), "train.csv:3: "));

  EXPECT_TRUE(mentions(refusal(table(encoded(text, "UTF-16BE"))), "utf-16be"));

  request = table(encoded("x,y\n1,да\n5,нет\n", "WINDOWS-1251"));
  request.spec.encoding = "windows-1251";
  request.spec.test.files = {write("test.csv", "\xef\xbb\xbfx,y\n1,нет\n")};
  dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.target.classes, (Strings{"да", "нет"}));
  EXPECT_EQ(values_of<std::int32_t>(dataset.test.targets).at(0), 1);
}

TEST_F(Dialects, NamesAndLabelsThatDifferInCaseOrAccentsAreOne) {
  const std::string expected =
      prepare_dataset(table("k,y\nKöln,yes\nKöln,yes\nKöln,yes\nRom,no\n")).fingerprint;
  DataRequest request = table("k,y\nKÖLN,Yes\nKöln,yes \nKöln,yes\nRom,no\n");
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.fingerprint, expected);
  EXPECT_TRUE(mentions(said(dataset, "spellings_merged"), "'Yes' as 'yes'"));
  request.spec.test.files = {write("test.csv", "Y ,K\nNO,ko\u0308ln\n")};
  dataset = prepare_dataset(request);
  EXPECT_EQ(dense_row(dataset.test, 0), (std::vector<float>{1, 0}));

  request.spec.types = {{"y", ColumnType::category}};
  EXPECT_TRUE(mentions(refusal(request), "the label 'NO' is not a class"));
  request.spec.test = {};
  EXPECT_EQ(prepare_dataset(request).target.classes, (Strings{"Yes", "no", "yes"}));
  request = table("k,y\nAa,p\nAa,p\nBB,q\nBB,q\naa,p\n");
  request.spec.types = {{"k", ColumnType::category}};
  request.spec.test.files = {write("test.csv", "k,y\nAA,p\n")};
  EXPECT_EQ(dense_row(prepare_dataset(request).test, 0), (std::vector<float>{0, 0, 1}));
  std::string alphabet = "x,y\n";
  for (const char letter : "abcdefABCDEF"s) alphabet += "1,"s + letter + "\n";
  EXPECT_EQ(prepare_dataset(table(alphabet)).target.classes.size(), 12U);
}

TEST_F(Dialects, WhatSurroundsATableIsPassedOverWhereThatIsSafe) {
  const std::string header = "k,x,z,y\n";
  const std::string body = "a,1,2,1.5\nb,5,3,2\na,2,9,4\nb,7,1,3\na,3,3,8\n";
  const std::string expected = prepare_dataset(table(header + body)).fingerprint;
  const std::pair<std::string, const char*> cases[] = {
      {header + body + "Total,18,18,18.5\n", "totals_skipped"},
      {header + body + "\nChecked by Ann\nPage 1 of 1\n", "footer_skipped"},
      {header + body + "\"Source: a, b\",,,\n", "footer_skipped"},
      {"```csv\n" + header + body + "```\n", "title_skipped"},
      {header + ",kg,m,$\n" + body, "subheader_skipped"},
      {header + "---,---,---,---\n" + body, "subheader_skipped"},
  };
  for (const auto& [text, cause] : cases) {
    const Dataset dataset = prepare_dataset(table(text));
    EXPECT_EQ(dataset.fingerprint, expected) << text;
    EXPECT_NE(said(dataset, cause), "") << text;
    expect_reproducible(table(text), dataset);
  }
  EXPECT_EQ(prepare_dataset(table(header + "Total,1,1,1\n" + body + "Total,2,2,2\n")).train.rows,
            7);
  EXPECT_EQ(prepare_dataset(table(header + body + "Total,2,2,2\n" + body)).train.rows, 11);
  EXPECT_TRUE(mentions(refusal(table(header + body + "New York")), "train.csv:7: "));
  EXPECT_TRUE(mentions(refusal(table(header + body + "\nNote: hm\n" + body)), "train.csv:8: "));
}

}  // namespace
}  // namespace gpurun
