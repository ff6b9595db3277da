// Dates in every style, what settles their order, and the inputs that they give.
#include "trainer/data/sources/table/dates.h"

#include <cmath>
#include <numbers>

#include "tests/trainer/data/dialect_fixture.h"

namespace gpurun {
namespace {

using namespace std::string_literals;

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
       {"2023-02-29", "2024-13-01", "1.2.24", "10.0.0.1", "May", "2024", "3:2", "25:60",
        "12 Main Street", "2024-01-31 was wet", "555-12-3456", "1-2", "Mark 12", ""}) {
    EXPECT_FALSE(parse_time(cell)) << cell;
  }
  for (const auto& [cell, hours] : {std::pair{"2024-01-31 21:30-05:00", -5.0},
                                    {"2024-01-31T21:30+0530", 5.5},
                                    {"2024-01-31 21:30 GMT+2", 2},
                                    {"2024-01-31 9:30 PM EST", -5}}) {
    EXPECT_EQ(parse_time(cell).value().offset, hours * 3600) << cell;
  }
  EXPECT_EQ(parse_time("2024-01-31 21:30 IST").value().zone, "IST");
  EXPECT_EQ(parse_time("125:30:05").value().seconds[0], 125 * 3600 + 1805);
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
  EXPECT_EQ(prepare_dataset(table("t,y\n08:00,a\n08:00,a\n09:00,b\n09:00,b\n")).columns[0].use,
            "category, 2 values");
}

TEST_F(Dialects, AmbiguousDatesAreRefusedUntilTheKeySettlesThem) {
  DataRequest request =
      table("t,x,y\n01/01/2024,1,a\n01/02/2024,5,b\n02/01/2024,2,b\n12/01/2024,2,b\n");
  EXPECT_TRUE(mentions(refusal(request), "train.csv:3: '01/02/2024'"));
  request.spec.validation = {.fraction = 0.3, .by = ValidationSpec::By::last, .column = "t"};
  EXPECT_TRUE(mentions(refusal(request), "`data.date_order`"));
  request.spec.date_order = DateOrder::day_month_year;
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.train), (Strings{"2024-01-01", "2024-01-02", "2024-01-12"}));
  EXPECT_EQ(dates_in(dataset, dataset.validation), Strings{"2024-02-01"});
  EXPECT_TRUE(mentions(dataset.columns[0].use, "day first ('01/02/2024' as 2024-02-01)"));

  std::string rows = "t,y\n";
  for (int i = 0; i < 3000; ++i) rows += "01/02/2024,a\n";
  request = table(rows + "never,b\n01/13/2024,b\n");
  EXPECT_TRUE(mentions(refusal(request), "train.csv:3002: 'never'"));
  request.spec.missing = {"never"};
  dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.train).front(), "2024-01-02");
  EXPECT_EQ(dataset.resolved.date_order, DateOrder::month_day_year);
}

TEST_F(Dialects, YearsOfTwoDigitsAreNotMisreadInSilence) {
  DataRequest request = table("t,y\n24/02/15,a\n24/03/02,b\n24/01/30,b\n");
  EXPECT_TRUE(mentions(refusal(request), "train.csv:2: '24/02/15'"));
  request.spec.date_order = DateOrder::year_month_day;
  request.spec.test.files = {write("test.csv", "t,y\n24/02/16,a\n")};
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dates_in(dataset, dataset.test), Strings{"2024-02-16"});

  std::string days = "t,y\n";
  for (int day = 13; day <= 31; ++day) days += std::to_string(day) + "/04/24,a\n";
  EXPECT_TRUE(mentions(refusal(table(days)), "'31/04/24' in the column 't' is no date"));

  dataset = prepare_dataset(table("t,y\n3/14/65,a\n3/14/95,b\n"));
  EXPECT_TRUE(mentions(dataset.columns[0].use, "as 1965-03-14"));
  EXPECT_TRUE(mentions(refusal(table("t,y\n3/14/65,a\n3/14/45,b\n")), "train.csv:3: '3/14/45'"));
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

}  // namespace
}  // namespace gpurun
