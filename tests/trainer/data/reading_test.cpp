// From bytes to cells: quoting, layouts, files and encodings.

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/sources/csv/csv_reader.h"

namespace gpurun {
namespace {

using Grid = std::vector<Strings>;
using Reading = DataTest;
using namespace std::string_literals;

const std::string kClean = "x,city,y\n1.5,New York,a\n-2,Köln,b\n4,Köln,a\n7,New York,b\n";

Grid rows_of(const std::filesystem::path& path, char delimiter) {
  Grid rows;
  CsvReader reader(path, delimiter);
  while (reader.next()) rows.emplace_back(reader.cells().begin(), reader.cells().end());
  return rows;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST_F(Reading, QuotesFollowTheStandardAndStrayOnesAreText) {
  const struct {
    std::string text;
    char delimiter;
    Grid rows;
  } cases[] = {
      {R"(a,"b,c","d ""e""")", ',', {{"a", "b,c", "d \"e\""}}},
      {" a , \"b\" ,\"\"\n", ',', {{"a", "b", ""}}},
      {"\"a\r\nb\",c\rd,e", ',', {{"a\r\nb", "c"}, {"d", "e"}}},
      {R"(5" nail,"so" he said)", ',', {{"5\" nail", "\"so\" he said"}}},
      {"a,\"open\nb,c\n", ',', {{"a", "\"open"}, {"b", "c"}}},
      {"a\t\"open\nb\tshut\"\n", '\t', {{"a", "\"open"}, {"b", "shut\""}}},
      {"a\t\"two\nlines\"\n", '\t', {{"a", "two\nlines"}}},
      {"\t\ta\n", '\t', {{"", "", "a"}}},
      {"  1   \"a b\"\t2  \n", ' ', {{"1", "a b", "2"}}},
      {"\n,,\n \na,b\n\x1a", ',', {{"a", "b"}}},
  };
  for (const auto& c : cases) EXPECT_EQ(rows_of(write("t", c.text), c.delimiter), c.rows) << c.text;
}

TEST_F(Reading, AnyCellsSurviveWritingAndReading) {
  const Strings pieces = {"a", "\"", ",", "\n", "\r\n", "é", "x y", ";", "12"};
  const Strings line_ends = {"\n", "\r\n", "\r"};
  for (std::uint32_t seed = 0; seed < 6; ++seed) {
    Random random(seed, RandomStream::shuffle);
    Grid rows(9000);  // Many buffers' worth, so that their ends fall everywhere in a row.
    std::string text;
    for (Strings& row : rows) {
      for (int column = 0; column < 3; ++column) {
        std::string& cell = row.emplace_back(column == 0 ? "k" : "");
        for (auto n = random.below(5); n > 0; --n) cell += pieces[random.below(pieces.size())];
        const bool plain = cell.find_first_of("\",\r\n") == std::string::npos;
        text += plain ? cell : "\"" + replaced(cell, "\"", "\"\"") + "\"";
        text += column == 2 ? line_ends[seed % 3] : ",";
      }
    }
    EXPECT_TRUE(rows_of(write("t", seed < 3 ? text : gzipped(text)), ',') == rows) << seed;
  }
}

TEST_F(Reading, AnUnclosedQuoteIsTextHoweverLongTheFile) {
  std::string text = "a,\"open\n";
  const std::string row = "b," + std::string(1U << 20U, 'x') + "\n";
  while (text.size() <= kLongestRow) text += row;
  const Grid rows = rows_of(write("t", text), ',');
  EXPECT_EQ(rows.size(), 17U);
  EXPECT_EQ(rows.front(), (Strings{"a", "\"open"}));
  EXPECT_TRUE(mentions(refusal(table(std::string(kLongestRow + 1, 'x'))), "longer than 16"));
}

TEST_F(Reading, OrdinaryWaysToSaveATableGiveTheSameContent) {
  const std::string expected = prepare_dataset(table(kClean)).fingerprint;
  const Strings variants = {
      replaced(kClean, ",", ";"),
      replaced(kClean, ",", "\t"),
      replaced(kClean, ",", " | "),
      replaced(kClean, ",", ", "),
      replaced(kClean, "\n", "\r\n"),
      replaced(kClean, "\n", "\r"),
      replaced(kClean, "\n", "\n\n,,\n"),
      replaced(replaced(kClean, "New York", "\"New York\""), ",", "    "),
      replaced(replaced(kClean, "a\n", "a,\n"), "b\n", "b,\n"),
      replaced(kClean, "1.5", "+15E-1"),
      "\xef\xbb\xbf" + kClean,
      "sep=,\n" + kClean,
      "sep=^\r\n" + replaced(kClean, ",", "^"),
      replaced(kClean, ",", "   "),
      "Sales, by city\nExported 2024\n\n" + kClean,
      "Sales,,\nBy:,Ann,\n,,\n" + kClean,
      "# one, two, three\n" + kClean,
      kClean.substr(0, kClean.size() - 1),
      gzipped(kClean),
      gzipped(kClean.substr(0, 20)) + gzipped(kClean.substr(20)) + "\0\0\0"s,
  };
  for (const std::string& variant : variants) {
    SCOPED_TRACE(variant);
    const DataRequest request = table(variant);
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.fingerprint, expected);
    expect_reproducible(request, dataset);
  }
}

TEST_F(Reading, WhatCannotBeReadIsRefusedWithItsPlace) {
  const std::string packed = gzipped(kClean);
  std::string corrupt = packed;
  corrupt[corrupt.size() - 6] ^= 1;
  const struct {
    std::string text;
    const char* place;
    const char* cause;
  } cases[] = {
      {kClean + "1,b\n", "train.csv:6", "has 2 cells"},
      {kClean + "1,5,Bonn,b\n", "train.csv:6", "has 4 cells"},
      {"x,t,y\r\n1,\"a\r\nb\",c\r\n\r\n2,d\r\n3,e,f\r\n", "train.csv:5", "has 2 cells"},
      {"y,t\na,\"open\nb,shut\"\nb,u\na,u\n", "train.csv:2", "stray"},
      {"x,y\n1,5,a\n1,6,b\n2,5,a\n", "train.csv:2", "has 3 cells"},
      {kClean + "1,K\xf6ln,a\n", "train.csv:6", "not UTF-8"},
      {kClean + "1,a\0,b\n"s, "train.csv:6", "NUL"},
      {"x" + std::string(kMostColumns, ','), "train.csv:1", "more than 100,000 cells"},
      {"PK\x03\x04....", "train.csv", "no whole zip archive"},
      {packed.substr(0, packed.size() - 3), "train.csv", "truncated"},
      {corrupt, "train.csv", "corrupt"},
      {"", "train.csv", "empty"},
      {"x,y\n", "train.csv", "no rows"},
      {"it's a fine day\nso they all say\nrain is on the way\n", "train.csv", "data.delimiter"},
      {"1,2\n3,4\n", "job.yaml", "data.columns"},
  };
  for (const auto& c : cases) {
    const std::string error = refusal(table(c.text));
    EXPECT_TRUE(mentions(error, c.place + ": "s));
    EXPECT_TRUE(mentions(error, c.cause));
  }
}

TEST_F(Reading, DoubtfulReadingsAreAnnounced) {
  const struct {
    std::string text;
    const char* cause;
    const char* detail;
  } cases[] = {
      {"Report\n" + kClean, "title_skipped", "'Report'"},
      {"k,t,y\na,p,1.5\na,q,2\nTotal,all,3.5\n", "totals_skipped", "line 4"},
      {"k,y\nParis,a\nparis.,b\n", "spellings_merged", "'paris.'"},
      {"x,y\n1,a\n5,a\n", "one_class", "'a'"},
  };
  for (const auto& c : cases) {
    EXPECT_TRUE(mentions(said(prepare_dataset(table(c.text)), c.cause), c.detail)) << c.cause;
  }
  const Dataset clean = prepare_dataset(table(kClean));
  EXPECT_TRUE(clean.notices.empty() && clean.warnings.empty());
}

TEST_F(Reading, AHeaderIsToldFromARow) {
  const struct {
    const char* text;
    Strings columns;
    const char* target;
    std::int64_t rows;
  } cases[] = {
      {"1,a\n5,b\n", {}, "c2", 2},
      {"1,a\n5,b\n", {"x", "y"}, "y", 2},
      {"size,kind\n1,a\n5,b\n", {"x", "y"}, "y", 2},
      {"Y,X\na,p\nb,p\n", {"x", "y"}, "y", 2},
      {"ham,p\nspam,p\n", {"spam", "x"}, "spam", 2},
      {"0,1\n3,7\n5,8\n", {}, "1", 2},
      {"x,y\nr1,1,a\nr2,5,b\nr3,2,a\n", {}, "y", 3},  // R's row names.
      {"# x y\n1 2\n5 4\n3 2\n", {}, "y", 3},         // numpy.savetxt
      {"x,x,y,\n1,2,a\n5,4,b\n", {}, "Y", 2},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.text);
    DataRequest request = table(c.text);
    request.spec.columns = c.columns;
    request.spec.target = {c.target};
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.train.rows, c.rows);
    EXPECT_EQ(dataset.target.classes.size(), 2U);
    expect_reproducible(request, dataset);
  }
}

TEST_F(Reading, TheJobOverrulesDetection) {
  DataRequest request = table("x,y\n1,a\nx:y\n1:a\n1:b\n");
  request.spec.delimiter = ':';
  request.spec.skip_rows = 2;
  EXPECT_EQ(prepare_dataset(request).target.classes, (Strings{"a", "b"}));
  request.spec.header = false;
  request.spec.target = {"c2"};
  EXPECT_EQ(prepare_dataset(request).target.classes, (Strings{"a", "b", "y"}));
}

TEST_F(Reading, FoldersGlobsAndListsAreOneTable) {
  const std::string expected = prepare_dataset(table(kClean)).fingerprint;
  const auto first = write("a [1]/part-2.csv", "x,city,y\n1.5,New York,a\n-2,Köln,b\n");
  const auto second = write("a [1]/part-10.csv.gz", gzipped("y;X;city\na;4;Köln\nb;7;New York\n"));
  write("a [1]/README.md", "About");
  write("a [1]/.DS_Store", "\0"s);
  const std::vector<std::filesystem::path> cases[] = {
      {folder / "a [1]"}, {folder / "a [1]/part-*"}, {first, second}};
  DataRequest request = table("");
  for (const auto& files : cases) {
    request.spec.train.files = files;
    EXPECT_EQ(prepare_dataset(request).fingerprint, expected) << files.front();
  }
  request.spec.train.files = {folder / "*.tsv"};
  EXPECT_TRUE(mentions(refusal(request), "no file matches"));
  request.spec.train.files = {folder / "trian.csv"};
  EXPECT_TRUE(mentions(refusal(request), "did you mean 'train.csv'"));
}

TEST_F(Reading, BackupsAndLitterBesideTablesAreNoRows) {
  write("parts/all.txt", kClean);
  write("parts/all.txt~", kClean);
  write("parts/all.txt:Zone.Identifier", "[ZoneTransfer]\r\nZoneId=3\r\n");
  write("parts/Thumbs.db", "\0"s);
  DataRequest request = table("");
  for (const char* given : {"parts", "parts/*", "parts/*~"}) {
    request.spec.train.files = {folder / given};
    EXPECT_EQ(prepare_dataset(request).train.rows, 4) << given;
  }
}

TEST_F(Reading, MangledTablesAreReadOrRefusedAndNeverCrash) {
  Random random(1, RandomStream::shuffle);
  int accepted = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const std::string text = mangled(trial % 10 == 0 ? gzipped(kClean) : kClean, random);
    SCOPED_TRACE(text);
    DataRequest request = table(text);
    if (trial % 2 == 1) request.spec.test.files = {write("test.csv", mangled(kClean, random))};
    if (trial % 3 == 1) request.spec.text = TextSpec{.column = "city"};
    request.spec.validation.fraction = 0.3;
    if (refusal(request) != "it was accepted") continue;
    expect_reproducible(request, prepare_dataset(request));
    ++accepted;
  }
  EXPECT_GT(accepted, 20);
}

}  // namespace
}  // namespace gpurun
