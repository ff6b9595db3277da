// Numbers in every style, and what settles the ambiguous ones.
#include "trainer/data/sources/table/cells.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "tests/trainer/data/dialect_fixture.h"
#include "trainer/data/profile/row_batch.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

using namespace std::string_literals;

TEST(Cells, NumbersAreRoundedAsTheLibraryRoundsThem) {
  Random random(6, RandomStream::shuffle);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string cell;
    for (auto n = 1 + random.below(18); n > 0; --n) cell += std::to_string(random.below(10));
    if (trial % 4 != 0) cell.insert(random.below(cell.size() + 1), ".");
    if (trial % 3 == 0) cell.insert(0, "-");
    ASSERT_EQ(number_or_nan(cell), std::strtod(cell.c_str(), nullptr)) << cell;
  }
}

TEST(Cells, OnlyPlainNumbersAreParsedAsSuch) {
  for (const char* cell :
       {"", "-", ".", "-.", "1.2.", "inf", "nan", "1e999", "0x10", "+-1", "1e", "1 2"}) {
    EXPECT_FALSE(parse_number(cell)) << cell;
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
  Random random(7, RandomStream::shuffle);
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

TEST(Scaling, KeepsOrdinaryValuesInProportionAndTamesWildOnes) {
  Numbers values;
  for (int i = 0; i <= 100; ++i) values.push_back(i);
  values.push_back(1e12);
  const Scaling scaling = fit_scaling(values);
  EXPECT_NEAR(scaling(100) - scaling(0), std::sqrt(12), 0.1);
  EXPECT_NEAR(scaling(150) - scaling(100), scaling(50) - scaling(0), 1e-12);
  EXPECT_LT(scaling(1e6), scaling(1e12));
  EXPECT_LT(scaling(1e300), 32);
  EXPECT_EQ(fit_scaling(Numbers{0.3, 0.3, 0.1 + 0.2})(0.31), 0);
}

TEST(MissingCodes, StandApartAndRecurOrAreAllNines) {
  const auto codes_beside = [](const Numbers& more) {
    Numbers values = more;
    for (int i = 0; i < 200; ++i) values.push_back(20 + i % 40);
    std::ranges::sort(values);
    return take_missing_codes(values);
  };
  EXPECT_EQ(codes_beside({-999}), Numbers{-999});
  EXPECT_EQ(codes_beside({-999, -999, -999, 9999, 9999, 9999}), (Numbers{-999, 9999}));
  EXPECT_EQ(codes_beside({777, 777, 777, 888, 888, 888}), (Numbers{888, 777}));
  for (const Numbers& ordinary : {Numbers{0, 0, 0, 0}, Numbers(50, 60), Numbers{5000}, Numbers{99}})
    EXPECT_EQ(codes_beside(ordinary), Numbers{}) << ordinary.front();
}

TEST_F(Dialects, AnAmbiguousNumberFollowsItsColumnThenItsFileOrIsRefused) {
  const struct {
    const char* text;
    Numbers values;
    const char* refused;
  } cases[] = {
      {"x;y\n1.200;a\n2,5;b\n", {1200, 2.5}, ""},
      {"x;y\n1,200;a\n2.5;b\n", {1200, 2.5}, ""},
      {"x;z;y\n1.200;0,5;a\n950;1;b\n", {1200, 950}, ""},
      {"x;z;y\n1.200;0,5;a\n2.5;1;b\n", {1.2, 2.5}, ""},
      {"x,z,y\n1.200,\"1,2\",a\n2.125,1,b\n", {1.2, 2.125}, ""},
      {"x;y\n1.5;a\n2,5;b\n", {1.5, 2.5}, ""},
      {"x\ty\n$1,200\ta\n$950\tb\n", {1200, 950}, ""},
      {"x,y\n950,a\n\"1,200\",b\n", {950, 1200}, ""},
      {"x;y\n3,500;a\n1,200;b\n", {3.5, 1.2}, ""},
      {"x,y\n9500,a\n1.200,b\n", {9500, 1.2}, ""},
      {"x;y\n950;a\n1,200;b\n", {}, "train.csv:3: '1,200' in the column 'x' may be 1200 or 1.2"},
      {"x;y\n950;a\n1.200;b\n", {}, "train.csv:3: '1.200' in the column 'x' may be 1.2 or 1200"},
      {"x,y\n950,a\n1.200,b\n12.500,a\n3.075,b\n", {}, "train.csv:3: "},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.text);
    if (*c.refused == '\0') {
      EXPECT_EQ(numbers_in(table(c.text)), c.values);
    } else {
      EXPECT_TRUE(mentions(refusal(table(c.text)), c.refused));
      EXPECT_TRUE(mentions(refusal(table(c.text)), "`data.decimal`"));
    }
  }
}

TEST_F(Dialects, ANumberThatNothingSettlesIsRefusedUntilTheKeyDoes) {
  for (const char* text : {"x\ty\n1,200\ta\n3\tb\n4\ta\n", "x;y\n1,200;a\n3;b\n4;a\n"}) {
    DataRequest request = table(text);
    EXPECT_TRUE(mentions(refusal(request), "train.csv:2: '1,200'"));
    EXPECT_TRUE(mentions(refusal(request), "`data.decimal`"));
    request.spec.decimal = ',';
    EXPECT_EQ(numbers_in(request), (Numbers{1.2, 3, 4}));
    request.spec.decimal = '.';
    EXPECT_EQ(numbers_in(request), (Numbers{1200, 3, 4}));
  }
  DataRequest mixed = table("x;y\n1,200;a\n3.0;b\n4,0;a\n");
  mixed.spec.decimal = ',';
  EXPECT_TRUE(mentions(refusal(mixed), "'3.0' at"));
  // The cell that shows the meaning may come long after the first rows.
  std::string rows;
  for (int i = 0; i < 3000; ++i) rows += "1,250\ta\n";
  EXPECT_EQ(numbers_in(table("x\ty\n" + rows + "2,5\tb\n")).front(), 1.25);
  EXPECT_TRUE(mentions(refusal(table("x,y\n$5,a\n6 €,b\n")), "train.csv:3: '6 €'"));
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
  EXPECT_TRUE(mentions(refusal(table("x,y\n5%,a\n7,b\n")), "train.csv:2: '5%'"));
}

TEST_F(Dialects, AnotherSignThanTheTrainingRowsIsRefused) {
  const struct {
    const char* train;
    const char* test;
    bool refused;
  } cases[] = {{"5%,a\n9%", "7", true}, {"5%,a\n9%", "0.07", true}, {"5%,a\n9%", "0", false},
               {"5,a\n7", "6%", true},  {"$5,a\n$9", "7 €", true},  {"$5,a\n$9", "7", false}};
  for (const auto& c : cases) {
    DataRequest request = table("x,y\n"s + c.train + ",b\n");
    request.spec.test.files = {write("test.csv", "x,y\n"s + c.test + ",a\n")};
    EXPECT_EQ(refusal(request) != "it was accepted", c.refused) << c.test;
  }
}

}  // namespace
}  // namespace gpurun
