// Public data sets, exactly as they were published.
#include <nlohmann/json.hpp>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

class PublicData : public DataTest {
 protected:
  void SetUp() override {
    DataTest::SetUp();
    if (!fs::exists(root)) GTEST_SKIP() << "the public data sets are not in " << root;
  }

  [[nodiscard]] DataRequest job(const fs::path& file, const std::string& target) const {
    return {.spec = {.train = {.files = {root / file}}, .target = {target}}};
  }

  fs::path root = fs::path(GPURUN_SOURCE_DIR) / "../shared/data";
};

TEST_F(PublicData, EveryTableNeedsOnlyAFileAndATarget) {
  const struct {
    const char* file;
    const char* target;
    std::int64_t rows;
    std::int64_t width;
    std::size_t classes;
  } cases[] = {
      {"california-housing/housing.csv", "median_house_value", 20'640, 14, 0},
      {"iris/iris.data", "c5", 150, 4, 3},
      {"penguins/penguins.csv", "species", 344, 17, 3},
      {"sms-spam/SMSSpamCollection", "c1", 5574, 71, 2},
      {"wine-quality/winequality-white.csv", "quality", 4898, 11, 7},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.file);
    const DataRequest request = job(c.file, c.target);
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.train.rows + dataset.validation.rows, c.rows);
    EXPECT_EQ(dataset.train.format.width, c.width);
    EXPECT_EQ(dataset.target.classes.size(), c.classes);
    EXPECT_TRUE(dataset.warnings.empty());
    expect_reproducible(request, dataset);
  }
}

TEST_F(PublicData, AdultsTestFileIsReadWhole) {
  DataRequest request = job("adult/adult.data", "c15");
  request.spec.test.files = {root / "adult/adult.test"};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.train.rows, 29'305);
  EXPECT_EQ(dataset.validation.rows, 3256);
  EXPECT_EQ(dataset.test.rows, 16'281);
  EXPECT_EQ(dataset.target.classes, (Strings{"<=50K", ">50K"}));
  const auto labels = values_of<std::int32_t>(dataset.test.targets);
  EXPECT_EQ(std::count(labels.begin(), labels.end(), 1), 3846);
  EXPECT_TRUE(mentions(said(dataset, "labels_matched"), "'>50K.' as '>50K'"));
  EXPECT_FALSE(dataset.resolved.skip_rows);
  expect_reproducible(request, dataset);
}

TEST_F(PublicData, CsvSpectrumParsesToItsJson) {
  int files = 0;
  for (const auto& entry : fs::directory_iterator(root / "csv-spectrum/json")) {
    const auto expected = nlohmann::json::parse(content_of(entry.path()));
    const DataRequest request = job("csv-spectrum/csvs" / entry.path().stem().concat(".csv"),
                                    expected.front().begin().key());
    const Table table(request.spec.train.files, request);
    nlohmann::json parsed;
    for (TableRows row(table); row.next();) {
      nlohmann::json& object = parsed.emplace_back();
      for (std::size_t i = 0; i < table.names().size(); ++i) object[table.names()[i]] = row[i];
    }
    EXPECT_EQ(parsed.dump(), expected.dump()) << entry.path();
    ++files;
  }
  EXPECT_GT(files, 10);
}

using FashionMnist = DataTest;

TEST_F(FashionMnist, StaysInBytes) {
  const fs::path root = "/usr/share/datasets/fashion-mnist";
  if (!fs::exists(root)) GTEST_SKIP() << "the package dataset-fashion-mnist is not installed";
  const Dataset dataset =
      prepare_dataset({.spec = {.train = {.inputs = root / "t10k-images-idx3-ubyte.gz",
                                          .targets = root / "t10k-labels-idx1-ubyte.gz"}}});
  EXPECT_EQ(dataset.input, (Shape{ShapeKind::image, 28, 28, 1}));
  EXPECT_EQ(dataset.train.inputs.size(), 9000U * 784);
  const auto held = values_of<std::int32_t>(dataset.validation.targets);
  for (int label = 0; label < 10; ++label)
    EXPECT_EQ(std::count(held.begin(), held.end(), label), 100);
}

}  // namespace
}  // namespace gpurun
