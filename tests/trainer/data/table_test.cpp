// From cells to records: columns, targets, validation rows and text.
#include <algorithm>
#include <cmath>
#include <set>
#include <thread>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/profile/parsed_columns.h"

namespace gpurun {
namespace {

using Tables = DataTest;
using Floats = std::vector<float>;
using Ids = std::vector<std::int32_t>;
using Tokens = std::vector<std::uint16_t>;
using std::to_string;

template <typename Row>
std::string lines(std::string header, int count, Row row) {
  for (int i = 0; i < count; ++i) header += "\n" + row(i);
  return header + "\n";
}

/// The regression targets of a split in their own units, rounded.
Ids targets_of(const Dataset& dataset, const Records& records) {
  Ids targets;
  for (const float value : values_of<float>(records.targets)) {
    targets.push_back(static_cast<std::int32_t>(
        std::lround(value * dataset.target.scale[0] + dataset.target.mean[0])));
  }
  return targets;
}

TEST_F(Tables, RecordsHoldWhatTheTrainingRowsDefine) {
  DataRequest request = table(
      "x,k,y\n1,b,10.5\n5,a,20.5\nNA,,10.5\n,NA,20.5\n1,b,10.5\n5,a,20.5\n,NA,10.5\n,one,20.5\n9,c,"
      "\n103,z,40.5\n");
  request.spec.validation = {.fraction = 0.1, .by = ValidationSpec::By::last};
  request.spec.test.files = {write("test.csv", "Y;extra;k;x\n0.5;?;new;4\n;?;a;1\n")};
  const Dataset dataset = prepare_dataset(request);
  // x, its flag, then "", "NA", "a", "b" and the slot for all others.
  EXPECT_EQ(dataset.input, (Shape{.channels = 7}));
  EXPECT_EQ(dense_row(dataset.train, 0), (Floats{-1, 0, 0, 0, 0, 1, 0}));
  EXPECT_EQ(dense_row(dataset.train, 1), (Floats{1, 0, 0, 0, 1, 0, 0}));
  EXPECT_EQ(dense_row(dataset.train, 2), (Floats{0, 1, 1, 0, 0, 0, 0}));
  EXPECT_EQ(dense_row(dataset.train, 3), (Floats{0, 1, 0, 1, 0, 0, 0}));
  EXPECT_EQ(dense_row(dataset.validation, 0), (Floats{1, 0, 0, 0, 0, 0, 1}));
  EXPECT_EQ(dense_row(dataset.test, 0), (Floats{0.5, 0, 0, 0, 0, 0, 1}));
  EXPECT_EQ(values_of<float>(dataset.train.targets), (Floats{-1, 1, -1, 1, -1, 1, -1, 1}));
  EXPECT_EQ(values_of<float>(dataset.validation.targets), Floats{5});
  EXPECT_EQ(values_of<float>(dataset.test.targets), Floats{-3});
  EXPECT_TRUE(mentions(said(dataset, "rows_without_target"), "1 row of `data.train`"));
  EXPECT_TRUE(mentions(said(dataset, "rows_without_target"), "1 row of `data.test`"));
}

TEST_F(Tables, ALargeOffsetCostsNoPrecision) {
  const Dataset dataset = prepare_dataset(table("t,y\n1700000000001,a\n1700000000003,b\n"));
  EXPECT_EQ(values_of<float>(dataset.train.inputs), (Floats{-1, 1}));
  EXPECT_TRUE(mentions(refusal(table("t,y\n1e308,a\n-1e308,b\n")), "too large"));
}

TEST_F(Tables, TheSpilledAndTheParsedPathGiveTheSameBytes) {
  Random random(3, RandomStream::shuffle);
  // More codes than a spill keeps in memory; and `late` shows its first word far down.
  DataRequest request = table(lines("x,k,late,y,z", 250'000, [&](int i) {
    return (i % 97 == 0 ? "" : to_string(random.below(1000))) + ",k" +
           to_string(random.below(1 + random.below(3000))) + (i < 90'000 ? ",1," : ",many,") +
           to_string(i) + "," + to_string(i % 7);
  }));
  request.spec.target = {"y", "z"};
  request.spec.test = request.spec.train;
  const Dataset dataset = prepare_dataset(request);
  std::int64_t reports = 0;
  request.context = {.threads = 4,
                     .progressed = [&, caller = std::this_thread::get_id()](auto& at) {
                       EXPECT_TRUE(std::this_thread::get_id() == caller && at.done <= at.total);
                       ++reports;
                     }};
  expect_reproducible(request, dataset);
  EXPECT_GT(reports, 0);
  ASSERT_EQ(dataset.train.rows, 250'000);
  EXPECT_EQ(dataset.columns[2].use, "category, 2 values");
  EXPECT_EQ(dataset.input.channels, 2 + 1001 + 3);
  EXPECT_EQ(dataset.target.mean.size(), 2U);
  ASSERT_EQ(dataset.test.inputs.size(), dataset.train.inputs.size());
  EXPECT_EQ(std::memcmp(dataset.train.inputs.data(), dataset.test.inputs.data(),
                        dataset.test.inputs.size()),
            0);
  EXPECT_EQ(values_of<float>(dataset.train.targets), values_of<float>(dataset.test.targets));
}

void expect_codes_back(std::size_t rows, PackedBlock& packed) {
  Random random(4, RandomStream::shuffle);
  ColumnBlock block{.rows = rows};
  for (int column = 0; column < 200; ++column) {
    const double power = std::pow(10, column % 12);
    for (std::size_t row = 0; row < block.rows; ++row) {
      const double digits = random.below(1U << (column % 32)) - 9.0;
      const double rare[] = {NAN, -0.0, column % 5 == 0 ? 1e300 : 0, column % 9 == 0 ? -1e-300 : 0};
      block.values.push_back(row % 7 == 0 ? rare[random.below(4)] : digits / power);
    }
  }
  packed.pack(block);
  EXPECT_LT(packed.bytes().size(), block.values.size() * 7);
  ColumnBlock unpacked;
  packed.unpack(unpacked);
  EXPECT_EQ(values_of<std::uint64_t>(std::as_bytes(std::span(unpacked.values))),
            values_of<std::uint64_t>(std::as_bytes(std::span(block.values))));
}

TEST(ParsedColumns, ComeBackBitForBit) {
  PackedBlock packed;
  for (const std::size_t rows : {50, 57, 15}) expect_codes_back(rows, packed);
}

TEST_F(Tables, ARowWithoutATargetHasNoSayInAColumnsType) {
  EXPECT_EQ(prepare_dataset(table("x,y\n1,a\nkg,\n5,b\n")).columns[0].use, "number");
}

TEST_F(Tables, TheFirstRaggedRowIsNamedOnAnyNumberOfThreads) {
  DataRequest request = table(lines("x,y", 200'000, [](int i) {
    return to_string(i % 50) + (i >= 100'000 && i % 10'000 == 0 ? "" : ",a");
  }));
  for (const int threads : {1, 4}) {
    request.context.threads = threads;
    EXPECT_TRUE(mentions(refusal(request), "train.csv:100002: "));
  }
}

TEST_F(Tables, ARegressionOnWordsBlamesTheKeyAndOnASlipTheCell) {
  DataRequest request = table("x,y\n1,yes\n5,no\n");
  request.spec.task = Task::regression;
  request.places.by_key["data.task"] = "job.yaml:4:9";
  EXPECT_TRUE(mentions(refusal(request), "job.yaml:4:9: `task: regression` needs numbers"));
  write("train.csv", "x,y\n1,2\n5,1o\n3,4\n");
  EXPECT_TRUE(mentions(refusal(request), "train.csv:3: "));
}

TEST_F(Tables, ColumnsAreJudgedByTheirCells) {
  DataRequest request = table(lines(",user_id,shop_id,code,day,note,void,kids,k,y", 400, [](int i) {
    const std::string n = to_string(i);
    return n + "," + to_string(i * 7919 % 1009) + "," + to_string(i % 9) + ",A" + n + ",2024-01-1" +
           to_string(i % 9) + ",it was day " + n + ",NA," + (i % 9 == 0 ? "3+" : to_string(i % 3)) +
           (i == 5 ? ",odd," : ",None,") + to_string(i % 2);
  }));
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(uses_of(dataset),
            (Strings{"left out: an identifier", "left out: an identifier", "number",
                     "left out: an identifier", "date: trend, weekday", "left out: free text",
                     "left out: empty", "category, 4 values", "category, 2 values, 1 of them rare",
                     "target, 2 classes"}));
  EXPECT_TRUE(mentions(said(dataset, "columns_left_out"), "'note' (free text)"));
  EXPECT_TRUE(mentions(said(dataset, "numbers_as_categories"), "'3+'"));

  request.spec.features = {"user_id", "*_id", "k*"};
  request.spec.ignore = {"k"};
  request.spec.types = {{"shop_id", ColumnType::category}};
  request.spec.missing_by_column = {{"kids", {"3+"}}, {"shop_id", {"0.0"}}};
  request.spec.missing = {"-200"};
  dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.columns[1].use, "number");
  EXPECT_EQ(dataset.columns[2].use, "category, 8 values, 45 missing");
  EXPECT_EQ(dataset.columns[3].use, "left out: not in `features`");
  EXPECT_EQ(dataset.columns[7].use, "number, 45 missing");
  EXPECT_EQ(dataset.columns[8].use, "left out: in `ignore`");
}

TEST_F(Tables, AStrayWordAmongNumbersIsReportedWithItsLine) {
  for (const int stray : {0, 700, 1999}) {
    DataRequest request = table(lines("x,y", 2000, [&](int i) {
      return (i == stray ? "12o" : to_string(i % 50)) + (i % 2 == 0 ? ",a" : ",b");
    }));
    const std::string error = refusal(request);
    EXPECT_TRUE(mentions(error, "train.csv:" + to_string(stray + 2) + ": "));
    EXPECT_TRUE(mentions(error, "'12o'"));
    request.spec.missing = {"12o"};
    EXPECT_EQ(prepare_dataset(request).columns[0].use, "number, 1 missing");
  }
}

TEST_F(Tables, TheTargetsValuesDecideTaskAndClasses) {
  const auto numbers = [](int count) {
    Strings values;
    for (int i = 0; i < count; ++i) values.push_back(to_string(i));
    return values;
  };
  const struct {
    Strings values;
    std::optional<Task> task;
    Strings classes;
  } cases[] = {
      {{"b", "a", "C", "é"}, {}, {"C", "a", "b", "é"}},
      {{"nan", "None", "NA", "x"}, Task::classification, {"NA", "None", "nan", "x"}},
      {{"10", "9", "-1", "9.0", "NA"}, {}, {"-1", "9", "10"}},
      {{"1.5", "2"}, {}, {}},
      {{"1.5", "02"}, Task::classification, {"1.5", "02"}},
      {{"1", "2"}, Task::regression, {}},
      {numbers(20), {}, numbers(20)},
      {numbers(21), {}, {}},
      {numbers(21), Task::classification, numbers(21)},
  };
  for (const auto& c : cases) {
    DataRequest request =
        table(lines("x,y", std::ssize(c.values), [&](int i) { return "0.5," + c.values[i]; }));
    request.spec.task = c.task;
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.target.classes, c.classes);
    EXPECT_EQ(dataset.resolved.task, c.classes.empty() ? Task::regression : Task::classification);
    expect_reproducible(request, dataset);
  }
}

TEST_F(Tables, ScoredFilesMustFitTheTrainingData) {
  DataRequest request = table("x,y\n1,no\n5,yes\n");
  request.spec.validation.source.files = {write("other.csv", "1,YES.\n2,no\n")};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(values_of<std::int32_t>(dataset.validation.targets), (Ids{1, 0}));
  EXPECT_TRUE(mentions(said(dataset, "labels_matched"), "'YES.' as 'yes'"));
  EXPECT_FALSE(dataset.resolved.header);
  const std::pair<const char*, const char*> cases[] = {
      {"x,y\n1,no\n2,maybe\n", "other.csv:3: the label 'maybe'"},
      {"x,y\n1,no\nten,no\n", "other.csv:3: the column 'x' holds numbers"},
      {"x,z\n1,2\n", "gpurun predict"},
      {"x\n1\n2\n", "gpurun predict"},
      {"1,2,3\n", "gpurun predict"},
      {"x,y\n1,\n", "gpurun predict"},
      {"w,y\n1,no\n", "the column 'x' is not among"},
  };
  for (const auto& [text, message] : cases) {
    write("other.csv", text);
    EXPECT_TRUE(mentions(refusal(request), message));
  }
}

TEST_F(Tables, AKeyThatNamesNoColumnIsRefusedAtItsPlace) {
  DataRequest clean = table("height,y\n1,a\n5,b\n");
  const struct {
    std::string key;
    void (*change)(DataSpec&);
    const char* message;
  } cases[] = {
      {"data.target", [](DataSpec& s) { s.target = {"heigth"}; }, "did you mean 'height'"},
      {"data.target", [](DataSpec& s) { s.target = {}; }, "'height', 'y'"},
      {"data.features", [](DataSpec& s) { s.features = {"w*"}; }, "no column matches"},
      {"data.ignore", [](DataSpec& s) { s.ignore = {"hight"}; }, "did you mean 'height'"},
      {"data.train", [](DataSpec& s) { s.ignore = {"*"}; }, "no column is left"},
      {"data.types", [](DataSpec& s) { s.types["z"] = ColumnType::number; }, "no column 'z'"},
      {"data.missing", [](DataSpec& s) { s.missing_by_column["z"] = {"0"}; }, "no column 'z'"},
      {"data.columns",
       [](DataSpec& s) {
         s.columns = {"a", "b", "y"};
       },
       "3 names"},
      {"data.text", [](DataSpec& s) { s.text = TextSpec{.column = "y"}; }, "it is the target"},
  };
  for (const auto& c : cases) {
    DataRequest request = clean;
    request.places.by_key[c.key] = "job.yaml:7:3";
    c.change(request.spec);
    const std::string error = refusal(request);
    EXPECT_TRUE(mentions(error, "job.yaml:7:3: "));
    EXPECT_TRUE(mentions(error, c.message));
  }
}

TEST_F(Tables, ARandomHoldoutIsStratifiedAtAnySize) {
  Random random(5, RandomStream::shuffle);
  for (int rows = 1; rows <= 60; ++rows) {
    DataRequest request = table(lines(
        "x,y", rows, [&](int) { return "0.5," + to_string(random.below(1 + random.below(4))); }));
    const double fraction = request.spec.validation.fraction = rows % 2 == 0 ? 0.1 : 0.4;
    const Dataset dataset = prepare_dataset(request);
    const Ids kept = values_of<std::int32_t>(dataset.train.targets);
    const Ids held = values_of<std::int32_t>(dataset.validation.targets);
    const std::int64_t classes = dataset.target.outputs();
    EXPECT_EQ(std::ssize(kept) + std::ssize(held), rows);
    EXPECT_EQ(std::ssize(held),
              std::min<std::int64_t>(std::llround(fraction * rows), rows - classes));
    for (std::int32_t c = 0; c < classes; ++c) {
      const auto in_kept = static_cast<double>(std::count(kept.begin(), kept.end(), c));
      const auto in_held = static_cast<double>(std::count(held.begin(), held.end(), c));
      EXPECT_GE(in_kept, 1);
      EXPECT_NEAR(in_held, fraction * (in_kept + in_held), 1.5);
    }
  }
}

TEST_F(Tables, TheHoldoutFollowsSeedTimeOrGroup) {
  DataRequest request = table(lines("x,day,who,y", 30, [](int i) {
    return "0.5,2024-01-" + to_string(30 - i / 2) + ",p" + to_string(i % 10) + "," + to_string(i);
  }));
  const auto held = [&](ValidationSpec validation) {
    request.spec.validation = std::move(validation);
    const Dataset dataset = prepare_dataset(request);
    return targets_of(dataset, dataset.validation);
  };
  const Ids first = held({.fraction = 0.3});
  EXPECT_TRUE(std::ranges::is_sorted(first));
  request.seed = 1;
  EXPECT_NE(held({.fraction = 0.3}), first);
  EXPECT_EQ(held({.by = ValidationSpec::By::last}), (Ids{27, 28, 29}));
  EXPECT_EQ(held({.by = ValidationSpec::By::last, .column = "day"}), (Ids{0, 1, 3}));
  const Ids grouped = held({.fraction = 0.2, .by = ValidationSpec::By::group, .column = "who"});
  std::set<int> groups;
  for (const int row : grouped) groups.insert(row % 10);
  EXPECT_EQ(grouped.size(), 6U);
  EXPECT_EQ(groups.size(), 2U);
  request.spec.validation.column = "x";
  EXPECT_TRUE(mentions(refusal(request), "no group can be held out"));
}

TEST_F(Tables, TextBecomesTokensOfTheTrainingRows) {
  DataRequest request =
      table("y,t,n\na,\"Don't go, GO\",1\nb,\"Écho go écho, don't\",2\na,new new,3\n");
  request.spec.validation = {.fraction = 0.3, .by = ValidationSpec::By::last};
  request.spec.text = TextSpec{.column = "t", .length = 3};
  Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").text->tokens.texts(),
            (Strings{"go", ",", "don't"}));
  EXPECT_EQ(dataset.input, (Shape{.kind = ShapeKind::tokens, .width = 3, .vocabulary = 5}));
  EXPECT_EQ(values_of<std::uint16_t>(dataset.train.inputs), (Tokens{4, 2, 3, 1, 2, 1}));
  EXPECT_EQ(values_of<std::uint16_t>(dataset.validation.inputs), (Tokens{1, 1, 0}));
  EXPECT_TRUE(mentions(said(dataset, "columns_left_out"), "'n'"));
  expect_reproducible(request, dataset);

  request.spec.text = TextSpec{"t", TextSpec::Unit::character, 4, 4};  // Room for 'o' and ' '.
  dataset = prepare_dataset(request);
  EXPECT_EQ(values_of<std::uint16_t>(dataset.train.inputs), (Tokens{1, 2, 1, 1, 1, 1, 1, 2}));
  request.spec.text->vocabulary = 70'000;
  EXPECT_EQ(prepare_dataset(request).train.format.encoding, Encoding::tokens32);
}

TEST_F(Tables, FreeTextAloneNeedsNoKey) {
  const DataRequest request = table(lines("id,day,t,y", 300, [](int i) {
    return to_string(i) + ",2024-01-31,call me at " + to_string(i) + "," + to_string(i % 2);
  }));
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.input, (Shape{.kind = ShapeKind::tokens, .width = 16, .vocabulary = 5}));
  EXPECT_EQ(dataset.resolved.text->column, "t");
  expect_reproducible(request, dataset);
}

TEST_F(Tables, InheritedPreprocessingIsUsedAndNotFitted) {
  const std::string inherited =
      prepare_dataset(table("x,k,y\n1,a,p\n5,b,q\n1,a,p\n5,b,q\n")).preprocessing;
  DataRequest request = table("k,new,x,y\nb,0,2,r\nc,1,4,s\n");
  request.inherited_preprocessing = inherited;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dense_row(dataset.train, 0), (Floats{-0.5, 0, 1, 0}));
  EXPECT_EQ(dense_row(dataset.train, 1), (Floats{0.5, 0, 0, 1}));
  EXPECT_EQ(dataset.target.classes, (Strings{"r", "s"}));
  EXPECT_TRUE(mentions(said(dataset, "columns_left_out"), "'new'"));

  request.inherited_preprocessing = R"({"version": 7})";
  EXPECT_TRUE(mentions(refusal(request), "newer gpurun"));
  Random random(2, RandomStream::shuffle);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    request.inherited_preprocessing = mangled(inherited, random);
    if (refusal(request) != "it was accepted") ++refused;
  }
  EXPECT_GT(refused, 150);
  request = table("k,y\na,p\n");
  request.inherited_preprocessing = inherited;
  EXPECT_TRUE(mentions(refusal(request), "no column 'x'"));
}

}  // namespace
}  // namespace gpurun
