// The same table, as other programs and countries write it.
#include <fmt/core.h>
#include <iconv.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/table/dates.h"
#include "trainer/data/table/moments.h"
#include "trainer/data/table/numbers.h"
#include "trainer/data/table/row_encoder.h"
#include "trainer/data/table/short_decimals.h"

namespace gpurun {
namespace {

using Numbers = std::vector<double>;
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

/// The first feature of each row, in its own units and to three decimals.
Numbers first_feature(const Dataset& dataset, const Records& records) {
  const Feature feature = read_preprocessing(dataset.preprocessing, "").features.at(0);
  Numbers values;
  for (std::int64_t row = 0; row < records.rows; ++row) {
    const double value = dense_row(records, row)[0] * feature.scale + feature.mean;
    values.push_back(std::round(value * 1000) / 1000);
  }
  return values;
}

class Dialects : public DataTest {
 protected:
  Numbers numbers_in(const DataRequest& request) {
    const Dataset dataset = prepare_dataset(request);
    expect_reproducible(request, dataset);
    return first_feature(dataset, dataset.train);
  }
  static Strings dates_in(const Dataset& dataset, const Records& records) {
    Strings dates;
    for (const double seconds : first_feature(dataset, records)) {
      dates.push_back(format_date(seconds + 60));
    }
    return dates;
  }
};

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
    Random random(seed, Purpose::shuffle);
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
    const Dataset dataset = prepare_dataset(request);
    ASSERT_EQ(values_of<std::int32_t>(dataset.train.inputs),
              values_of<std::int32_t>(expected.train.inputs));
    EXPECT_EQ(dataset.target.classes, expected.target.classes);
    // An empty column is one more name, which input without a header must account for.
    EXPECT_EQ(dataset.fingerprint == expected.fingerprint, !style.trailing);
    EXPECT_TRUE(dataset.warnings.empty());
    if (seed % 4 == 0) expect_reproducible(request, dataset);

    request.spec.test.files = {write("test.csv", content_of(folder / "train.csv"))};
    write("train.csv", clean);
    EXPECT_EQ(values_of<std::int32_t>(prepare_dataset(request).test.inputs),
              values_of<std::int32_t>(expected.train.inputs));
  }
}

TEST(StyledNumbers, HaveTheValueThatTheirWriterMeant) {
  const std::pair<const char*, double> cases[] = {{"1,5", 1.5},
                                                  {"1.234,5", 1234.5},
                                                  {"1,234.5", 1234.5},
                                                  {"1 234", 1234},
                                                  {"1\u202f234,5", 1234.5},
                                                  {"1'234.50", 1234.5},
                                                  {"12,34,567", 1234567},
                                                  {"1.234.567", 1234567},
                                                  {"0,123", 0.123},
                                                  {"1234,567", 1234.567},
                                                  {"$5", 5},
                                                  {"-$5.10", -5.1},
                                                  {"$ (1,234.00)", -1234},
                                                  {"5,25 €", 5.25},
                                                  {"CHF 7", 7},
                                                  {"12.3%", 0.123},
                                                  {"7 ‰", 0.007},
                                                  {"(7)", -7},
                                                  {"−3", -3},
                                                  {"12,50-", -12.5},
                                                  {"1,5E-3", 0.0015},
                                                  {"$ -", 0},
                                                  {"=\"007\"", 7},
                                                  {",5", 0.5}};
  for (const auto& [cell, value] : cases) {
    const auto number = parse_styled(cell);
    ASSERT_TRUE(number && !number->is_ambiguous() && !number->strange_unit) << cell;
    EXPECT_EQ(number->proven_mark() == ',' ? number->by_comma : number->by_point, value) << cell;
  }
  for (const char* cell : {"1.234", "-12,500", "$999,000"}) {
    EXPECT_TRUE(parse_styled(cell).value().is_ambiguous()) << cell;
  }
  for (const char* cell : {"1.5", "3+", "3-", "10-19", "1.2.3", "10.0.0.1", "11th", "$", "1,2,3",
                           "2024-01-31", "(7", "--5", "$5 €", "1 23", "1,234 567", "555 1234"}) {
    EXPECT_FALSE(is_styled_number(cell)) << cell;
  }
}

TEST_F(Dialects, TheQuickParserAgreesWithTheGeneralOne) {
  Random random(7, Purpose::shuffle);
  constexpr std::string_view kBytes = "0123456789012345678901234567890123456789..-/:e ";
  std::string text = "x,y\n1,2\n";
  for (int row = 0; row < 30'000; ++row) {
    for (auto n = random.below(20); n > 0; --n) text += kBytes[random.below(kBytes.size())];
    text += ",-1\n";
  }
  const DataRequest request = table(text);
  const Table cells(request.spec.train.files, request);
  TableRows rows(cells);
  int parsed = 0;
  for (RowBatch batch({0}); batch.fill(rows, SIZE_MAX);) {
    Numbers values(batch.rows());
    parse_short_decimals(batch.cells(0), '.', values);
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) continue;
      const std::string_view cell = batch.cells(0)[row];
      ASSERT_EQ(std::bit_cast<std::uint64_t>(values[row]),
                std::bit_cast<std::uint64_t>(number_or_nan(cell)))
          << cell;
      ++parsed;
    }
  }
#ifdef __x86_64__
  EXPECT_GT(parsed, 8000);
#endif
}

TEST(Moments, SideBySideAreExactlyThoseOfOneColumnAtATime) {
  Random random(8, Purpose::shuffle);
  std::vector<Numbers> values(11, Numbers(500));
  std::vector<Moments> together(values.size());
  std::vector<Moments::Column> columns;
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (double& value : values[i]) value = random.below(4) == 0 ? NAN : random.below(9999) / 7.0;
    columns.push_back({&together[i], values[i].data()});
  }
  std::vector<std::uint32_t> rows;
  for (std::uint32_t row = 0; row < 500; row += 1 + random.below(2)) rows.push_back(row);
  Moments::add_side_by_side(columns, std::span(rows).first(100));
  Moments::add_side_by_side(columns, std::span(rows).subspan(100));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Moments alone;
    for (const std::uint32_t row : rows) {
      if (!std::isnan(values[i][row])) alone.add(values[i][row]);
    }
    EXPECT_EQ(together[i].count(), alone.count());
    EXPECT_EQ(together[i].mean(), alone.mean());
    EXPECT_EQ(together[i].scale(), alone.scale());
  }
}

TEST_F(Dialects, AnAmbiguousNumberFollowsItsColumnThenItsFileOrIsAnnounced) {
  const struct {
    const char* text;
    Numbers values;
    const char* warning;
  } cases[] = {
      {"x;y\n1.200;a\n2,5;b\n", {1200, 2.5}, ""},
      {"x;y\n1,200;a\n2.5;b\n", {1200, 2.5}, ""},
      {"x;z;y\n1.200;0,5;a\n950;1;b\n", {1200, 950}, ""},
      {"x;z;y\n1.200;0,5;a\n2.5;1;b\n", {1.2, 2.5}, ""},
      {"x,z,y\n1.200,\"1,2\",a\n2.125,1,b\n", {1.2, 2.125}, ""},
      {"x;y\n1.5;a\n2,5;b\n", {1.5, 2.5}, ""},
      {"x\ty\n$1,200\ta\n$950\tb\n", {1200, 950}, ""},
      {"x,y\n950,a\n\"1,200\",b\n", {950, 1200}, "train.csv:3: '1,200'"},
      {"x;y\n950;a\n1,200;b\n", {950, 1.2}, "train.csv:3: '1,200'"},
      {"x;y\n950;a\n1.200;b\n", {950, 1.2}, "train.csv:3: '1.200'"},
      {"x,y\n950,a\n1.200,b\n12.500,a\n3.075,b\n", {950, 1.2, 12.5, 3.075}, "train.csv:3: "},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.text);
    const DataRequest request = table(c.text);
    const std::vector<Notice> warnings = prepare_dataset(request).warnings;
    EXPECT_EQ(numbers_in(request), c.values);
    ASSERT_EQ(warnings.size(), *c.warning == '\0' ? 0U : 1U);
    for (const Notice& warning : warnings) {
      EXPECT_TRUE(mentions(warning.message, c.warning));
      EXPECT_TRUE(mentions(warning.remedy, "`data.decimal`"));
    }
  }
}

TEST_F(Dialects, ANumberThatNothingSettlesIsRefusedUntilTheKeyDoes) {
  for (const char* text : {"x\ty\n1,200\ta\n3\tb\n4\ta\n", "x;y\n1,200;a\n3.0;b\n4,0;a\n"}) {
    DataRequest request = table(text);
    EXPECT_TRUE(mentions(refusal(request), "train.csv:2: '1,200'"));
    EXPECT_TRUE(mentions(refusal(request), "`data.decimal`"));
    request.spec.decimal = ',';
    EXPECT_EQ(numbers_in(request), (Numbers{1.2, 3, 4}));
    request.spec.decimal = '.';
    EXPECT_EQ(numbers_in(request), (Numbers{1200, 3, 4}));
  }
  // The cell that shows the meaning may come long after the first rows.
  std::string rows;
  for (int i = 0; i < 3000; ++i) rows += "1,250\ta\n";
  EXPECT_EQ(numbers_in(table("x\ty\n" + rows + "2,5\tb\n")).front(), 1.25);
  EXPECT_TRUE(mentions(refusal(table("x,y\n$5,a\n6 €,b\n")), "train.csv:3: '6 €'"));
}

TEST_F(Dialects, AnotherFileHasItsOwnDialectAndTheTrainingFileBreaksTies) {
  DataRequest request = table("x;y\n1,5;0,5\n2000,5;1,5\n");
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

TEST_F(Dialects, AUnitBesideEveryNumberIsPassedOver) {
  std::string plain = "x,y\n";
  std::string weighed = plain;
  for (int i = 0; i < 30; ++i) {
    plain += fmt::format("{}.5,{}\n", i, i % 2);
    weighed += fmt::format("{}.5 kg,{}\n", i, i % 2);
  }
  const Numbers expected = numbers_in(table(plain));
  DataRequest request = table(weighed);
  EXPECT_EQ(numbers_in(request), expected);
  EXPECT_EQ(prepare_dataset(request).columns[0].use, "number in kg");
  request.spec.test.files = {write("test.csv", "x,y\n3 kg,0\n3 lb,1\n")};
  EXPECT_TRUE(mentions(refusal(request), "test.csv:3: "));
  EXPECT_TRUE(
      mentions(said(prepare_dataset(table("x,y\n5%,a\n7,b\n")), "unit_in_some_cells"), "1 of 2"));
}

TEST(Dates, TheUsualSpellingsAreOneTime) {
  constexpr double kMidnight = 1'706'659'200;  // 2024-01-31
  for (const char* cell :
       {"2024-01-31", "2024/1/31", "2024.01.31", "31.01.2024", "31/01/24", "31-01-2024",
        "31 Jan 2024", "31-Jan-24", "31JAN2024", "31. Januar 2024", "2024-Jan-31",
        "31st January 2024", "Jan 31, 2024", "Wednesday, January 31st 2024", "31 de enero de 2024",
        "2024年1月31日", "2024-01-31 12:00 AM"}) {
    EXPECT_EQ(parse_time(cell).value().in(DateOrder::day_month_year), kMidnight) << cell;
  }
  for (const char* cell : {"2024-01-31T21:30", "2024-01-31 21:30:00.250", "2024-01-31T21:30:00Z",
                           "2024-01-31 21:30:00+01:00", "1/31/2024 9:30 PM", "1/31/24, 9:30:00 pm",
                           "Wed, 31 Jan 2024 21:30:00 GMT", "2024-01-31 21:30:00 -0500"}) {
    EXPECT_EQ(parse_time(cell).value().in(DateOrder::month_day_year), kMidnight + 77'400) << cell;
  }
  for (const char* cell :
       {"2023-02-29", "2024-13-01", "1.2.24", "10.0.0.1", "May", "2024", "3:2", "25:00",
        "12 Main Street", "2024-01-31 was wet", "555-12-3456", "1-2", "Mark 12", ""}) {
    EXPECT_FALSE(parse_time(cell)) << cell;
  }
  for (const double number : {45'322.0, 20'240'131.0, kMidnight, kMidnight * 1000}) {
    EXPECT_EQ(time_of_number(number), kMidnight);
  }
}

TEST_F(Dialects, ADateBecomesATrendAndTheCyclesThatVary) {
  // A Monday and a Sunday
  const Dataset dataset =
      prepare_dataset(table("t,y\n2024-01-01 06:00,a\n2024-07-14 18:00,b\n?,b\n"));
  EXPECT_EQ(dataset.columns[0].use,
            "date: trend, season, day of the month, weekday, time of day, 1 missing");
  const double season = 2 * std::numbers::pi * 195 / 366;
  const double month = 2 * std::numbers::pi * 13 / 31;
  const Numbers expected[] = {{-1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0},
                              {1, 0, std::sin(season), std::cos(season), std::sin(month),
                               std::cos(month), 0, 0, 0, 0, 0, 0, 1, -1, 0},
                              {0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}};
  for (int row = 0; row < 3; ++row) {
    const std::vector<float> inputs = dense_row(dataset.train, row);
    ASSERT_EQ(inputs.size(), expected[row].size());
    for (std::size_t i = 0; i < inputs.size(); ++i) EXPECT_NEAR(inputs[i], expected[row][i], 1e-6);
  }
  EXPECT_EQ(
      prepare_dataset(table("t,y\n2024-01-01,a\n2024-06-01,b\n2025-01-01,b\n")).columns[0].use,
      "date: trend, season, weekday");
  EXPECT_EQ(prepare_dataset(table("t,y\n08:00,a\n09:00,b\n")).columns[0].use, "category, 2 values");
}

TEST_F(Dialects, AmbiguousDatesAreLeftOutOrRefusedUntilTheKeySettlesThem) {
  DataRequest request = table("t,x,y\n01/01/2024,1,a\n01/02/2024,5,b\n02/01/2024,2,b\n");
  Dataset dataset = prepare_dataset(request);
  EXPECT_TRUE(mentions(dataset.columns[0].use, "left out"));
  EXPECT_TRUE(mentions(said(dataset, "ambiguous_dates"), "train.csv:3: '01/02/2024'"));
  EXPECT_TRUE(mentions(dataset.warnings.at(0).remedy, "`data.date_order`"));
  request.spec.validation = {.fraction = 0.3, .by = ValidationSpec::By::last, .column = "t"};
  EXPECT_TRUE(mentions(refusal(request), "`data.date_order`"));
  request.spec.date_order = DateOrder::day_month_year;
  dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.train), (Strings{"2024-01-01", "2024-01-02"}));
  EXPECT_EQ(dates_in(dataset, dataset.validation), Strings{"2024-02-01"});
  EXPECT_TRUE(mentions(dataset.columns[0].use, "day first ('01/02/2024' as 2024-02-01)"));

  std::string rows = "t,y\n";
  for (int i = 0; i < 3000; ++i) rows += "01/02/2024,a\n";
  request = table(rows + "never,b\n01/13/2024,b\n");
  dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.train).front(), "2024-01-02");
  EXPECT_EQ(dataset.resolved.date_order, DateOrder::month_day_year);
  EXPECT_TRUE(mentions(said(dataset, "dates_unread"), "train.csv:3002: 'never'"));
  request.spec.types = {{"t", ColumnType::date}};
  EXPECT_TRUE(mentions(refusal(request), "train.csv:3002: "));
}

TEST_F(Dialects, YearsOfTwoDigitsAreNotMisreadInSilence) {
  DataRequest request = table("t,y\n24/02/15,a\n24/03/02,b\n24/01/30,b\n");
  EXPECT_TRUE(
      mentions(said(prepare_dataset(request), "ambiguous_year"), "train.csv:2: '24/02/15'"));
  request.spec.date_order = DateOrder::year_month_day;
  request.spec.test.files = {write("test.csv", "t,y\n24/02/16,a\n")};
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.test), Strings{"2024-02-16"});

  std::string days = "t,y\n";
  for (int day = 13; day <= 31; ++day) days += std::to_string(day) + "/04/24,a\n";
  dataset = prepare_dataset(table(days));
  EXPECT_EQ(dates_in(dataset, dataset.train).front(), "2024-04-13");
  EXPECT_TRUE(mentions(said(dataset, "dates_unread"), "'31/04/24'"));

  dataset = prepare_dataset(table("t,y\n3/14/65,a\n3/14/45,b\n"));
  EXPECT_TRUE(mentions(dataset.columns[0].use, "as 1965-03-14"));
  EXPECT_TRUE(mentions(said(dataset, "ambiguous_century"), "train.csv:3: '3/14/45'"));
}

TEST_F(Dialects, TheOrderOfDatesMayShowLateOrInAnotherFile) {
  for (const char* first : {"01/01/2024", ""}) {
    std::string text = "t,y\n";
    for (int row = 0; row < 1500; ++row) text += first + ",a\n"s;
    const Dataset dataset = prepare_dataset(table(text + "02/01/2024,b\n13/01/2024,b\n"));
    EXPECT_EQ(dates_in(dataset, dataset.train).at(1500), "2024-01-02");
  }
  DataRequest request = table("t,y\n02/01/2024,a\n");
  request.spec.train.files.push_back(write("later.csv", "t,y\n13/01/2024,b\n"));
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.train), (Strings{"2024-01-02", "2024-01-13"}));
}

TEST_F(Dialects, AnotherSignThanTheTrainingRowsIsAnnounced) {
  const struct {
    const char* train;
    const char* test;
    bool warned;
  } cases[] = {{"5%,a\n9%", "7", true},
               {"5%,a\n9%", "0.07", false},
               {"5,a\n7", "6%", true},
               {"$5,a\n$9", "7 €", true},
               {"$5,a\n$9", "7", false}};
  for (const auto& c : cases) {
    DataRequest request = table("x,y\n"s + c.train + ",b\n");
    request.spec.test.files = {write("test.csv", "x,y\n"s + c.test + ",a\n")};
    EXPECT_EQ(!said(prepare_dataset(request), "other_unit").empty(), c.warned) << c.test;
  }
}

TEST_F(Dialects, JoinedFilesAndShuffledRowNamesAreRead) {
  const std::string part = "\xef\xbb\xbfx,y\n1,a\n5,b\n";
  EXPECT_EQ(numbers_in(table(part + part)), (Numbers{1, 5, 1, 5}));
  EXPECT_EQ(numbers_in(table("\"x\" \"y\"\n\"7\" 1.5 0\n\"2\" 3 1\n\"5\" 2 0\n")),
            (Numbers{1.5, 3, 2}));
}

TEST_F(Dialects, TheEncodingShowsItselfHoweverLateOrIsStated) {
  std::string text = "x,y\n";
  while (text.size() < 300'000) text += "1,plain\n";
  Dataset dataset = prepare_dataset(table(encoded(text + "2,Köln €\n", "WINDOWS-1252")));
  EXPECT_EQ(dataset.target.classes, (Strings{"Köln €", "plain"}));
  EXPECT_TRUE(mentions(said(dataset, "encoding_guessed"), "Windows-1252"));
  while (text.size() < 600'000) text += "2,😀é\n";  // Characters straddle every kind of buffer.
  const std::string expected = prepare_dataset(table(text)).fingerprint;
  for (const char* encoding : {"UTF-16BE", "UTF-32"}) {
    EXPECT_EQ(prepare_dataset(table(encoded(text, encoding))).fingerprint, expected);
  }
  EXPECT_TRUE(mentions(refusal(table(encoded("x,y\n1,a\n2,b", "UTF-16") + "c")), "train.csv:3: "));

  DataRequest request = table(encoded("x,y\n1,да\n5,нет\n", "WINDOWS-1251"));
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
  EXPECT_EQ(dense_row(dataset.test, 0), (std::vector<float>{1, 0, 0}));

  request.spec.types = {{"y", ColumnType::category}};
  EXPECT_EQ(prepare_dataset(request).target.classes, (Strings{"Yes", "no", "yes"}));
  request = table("k,y\nAa,p\nBB,q\n");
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
      {header + body + "Total,18,18,18.5\n", "footer_skipped"},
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
