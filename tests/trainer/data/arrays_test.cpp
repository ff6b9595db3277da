#include <algorithm>
#include <limits>

#include "tests/trainer/data/data_fixture.h"

namespace gpurun {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<std::int32_t>;
using namespace std::string_literals;

template <typename Value>
std::string bytes_of(std::initializer_list<Value> values, bool big_endian = false) {
  std::string bytes;
  for (const Value& value : values) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    if (big_endian) std::reverse(bytes.end() - sizeof value, bytes.end());
  }
  return bytes;
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                bool fortran = false, char version = 1) {
  const std::string header = "{'descr': '" + type +
                             "', 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': (" + shape + "), }  \n";
  const std::string length = bytes_of({static_cast<std::uint32_t>(header.size())});
  return "\x93NUMPY"s + version + '\0' + length.substr(0, version == 1 ? 2 : 4) + header + data;
}

std::string two_labels() { return npy("|u1", "2,", "\7\3"); }
std::string two_rows() { return npy("<f4", "2, 1", bytes_of({1.F, 2.F})); }

class Arrays : public DataTest {
 protected:
  DataRequest arrays(const std::string& inputs, const std::string& targets = two_labels()) {
    DataRequest request{.places = {.file = "job.yaml"}};
    request.spec.train = {.inputs = write("x.npy", inputs), .targets = write("y.npy", targets)};
    request.spec.validation.fraction = 0;
    return request;
  }

  /// As they are read, which a model with unscaled inputs takes whatever their size.
  Floats values_in(const std::string& inputs, const std::string& targets = two_labels()) {
    DataRequest request = arrays(inputs, targets);
    request.rules = PreprocessingRules::first;
    return values_of<float>(prepare_dataset(request).train.inputs);
  }
};

TEST_F(Arrays, EveryOrdinaryTypeGivesItsValues) {
  const std::pair<std::string, Floats> cases[] = {
      {npy("|b1", "2,", "\1\0"s), {1, 0}},
      {npy("|i1", "2,", "\xff\2"), {-1, 2}},
      {npy("<i2", "2,", bytes_of<std::int16_t>({-300, 2})), {-300, 2}},
      {npy(">u2", "2,", bytes_of<std::uint16_t>({60000, 2}, true)), {60000, 2}},
      {npy(">i4", "2L, 1L", bytes_of<std::int32_t>({-70000, 2}, true)), {-70000, 2}},
      {npy("<u4", "2,", bytes_of<std::uint32_t>({1U << 31U, 2})), {0x1p31, 2}},
      {npy("<i8", "2,", bytes_of<std::int64_t>({-5, 2}), false, 2), {-5, 2}},
      {npy("<u8", "2,", bytes_of<std::uint64_t>({1ULL << 63U, 2}), false, 3), {0x1p63, 2}},
      {npy("<f2", "2,", bytes_of<std::uint16_t>({0xbe00, 1})), {-1.5, 0x1p-24}},
      {npy(">f4", "2,", bytes_of({0.1F, -2.F}, true)), {0.1F, -2}},
      {gzipped(npy("<f8", "2,", bytes_of({0.25, -2.0}))), {0.25, -2}},
      {"\0\0\x0b\1\0\0\0\2\xff\xfe\1\0"s, {-2, 256}},
      {"\0\0\x0d\1\0\0\0\2"s + bytes_of({0.5F, 3.F}, true), {0.5, 3}},
  };
  for (const auto& [file, values] : cases) {
    EXPECT_EQ(values_in(file), values);
  }
}

TEST_F(Arrays, FortranOrderGivesTheSameRows) {
  std::string in_c(120, ' ');
  std::string in_fortran(120, ' ');
  for (int at = 0; at < 120; ++at) {
    in_c[at] = static_cast<char>(at);
    in_fortran[at / 60 + 2 * (at / 20 % 3 + 3 * (at / 4 % 5 + 5 * (at % 4)))] = in_c[at];
  }
  const Dataset dataset = prepare_dataset(arrays(npy("|u1", "2, 3, 5, 4", in_fortran, true)));
  EXPECT_EQ(dataset.train.format, (RecordFormat{Encoding::pixels, 60, 0, 60, 1}));
  EXPECT_EQ(values_of<char>(dataset.train.inputs), std::vector<char>(in_c.begin(), in_c.end()));
}

TEST_F(Arrays, AnyArraySurvivesSavingAndReading) {
  const struct {
    const char* npy;
    char idx;
    std::string (*bytes)(std::int8_t value, bool big_endian);
  } types[] = {
      {"i1", 0x09, [](std::int8_t v, bool big) { return bytes_of<std::int8_t>({v}, big); }},
      {"i2", 0x0b, [](std::int8_t v, bool big) { return bytes_of<std::int16_t>({v}, big); }},
      {"i4", 0x0c, [](std::int8_t v, bool big) { return bytes_of<std::int32_t>({v}, big); }},
      {"f4", 0x0d, [](std::int8_t v, bool big) { return bytes_of({1.F * v}, big); }},
      {"f8", 0x0e, [](std::int8_t v, bool big) { return bytes_of({1. * v}, big); }},
  };
  Random random(5, RandomStream::shuffle);
  for (int trial = 0; trial < 200; ++trial) {
    const auto& type = types[random.below(std::size(types))];
    const bool as_idx = trial % 2 == 0;
    const bool big = as_idx || random.below(2) == 0;
    const bool fortran = !as_idx && random.below(2) == 0;
    std::vector<std::uint32_t> axes(1 + random.below(4));
    std::string shape;
    std::string idx = {0, 0, type.idx, static_cast<char>(axes.size())};
    std::size_t count = 1;
    for (std::uint32_t& axis : axes) {
      count *= axis = 1 + random.below(5);
      shape += std::to_string(axis) + ", ";
      idx += bytes_of({axis}, true);
    }
    Floats values(count);
    std::string data;
    for (std::size_t stored = 0; stored < count; ++stored) {
      std::size_t at = 0;
      for (std::size_t rest = stored; const std::uint32_t axis : axes) {
        at = at * axis + rest % axis;
        rest /= axis;
      }
      const auto value = static_cast<std::int8_t>(random.bits());
      values[fortran ? at : stored] = value;
      data += type.bytes(value, big);
    }
    std::string file = as_idx ? idx + data
                              : npy((big ? ">"s : "<"s) + type.npy, shape, data, fortran,
                                    static_cast<char>(1 + random.below(3)));
    if (trial % 3 == 0) file = gzipped(file);
    const std::string labels = npy("|u1", std::to_string(axes[0]) + ",", std::string(axes[0], 1));
    EXPECT_EQ(values_in(file, labels), values) << trial;
    file.resize(random.below(file.size()));
    EXPECT_TRUE(mentions(refusal(arrays(file, labels)), "x.npy: ")) << trial;
  }
}

TEST_F(Arrays, TheFirstLayerSettlesTheAxes) {
  const struct {
    const char* shape;
    FirstLayer layer;
    Shape input;
  } cases[] = {
      {"2, 6", FirstLayer::unknown, {ShapeKind::vector, 1, 1, 6}},
      {"2, 6", FirstLayer::embedding, {ShapeKind::tokens, 1, 6, 1, 10}},
      {"2, 6", FirstLayer::conv1d, {ShapeKind::sequence, 1, 6, 1}},
      {"2, 3, 2", FirstLayer::conv1d, {ShapeKind::sequence, 1, 3, 2}},
      {"2, 3, 2", FirstLayer::other, {ShapeKind::image, 3, 2, 1}},
      {"2, 1, 2, 3", FirstLayer::unknown, {ShapeKind::image, 1, 2, 3}},
  };
  for (const auto& c : cases) {
    DataRequest request = arrays(npy("|u1", c.shape, "\1\2\3\4\5\6\1\2\3\4\5\x09"));
    request.first_layer = c.layer;
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(dataset.input, c.input) << c.shape;
    request.first_layer = FirstLayer::unknown;
    request.inherited_preprocessing = dataset.preprocessing;
    EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
  }
}

TEST_F(Arrays, TheTypeOfTheTargetsDecidesTheTask) {
  const std::pair<std::string, Strings> cases[] = {
      {two_labels(), {"3", "7"}},
      {npy("<i8", "2, 1", bytes_of<std::int64_t>({10, 9})), {"9", "10"}},
      {npy("|b1", "2,", "\1\0"s), {"False", "True"}},
      {npy("|u1", "2, 3", "\0\0\1\1\0\0"s), {"0", "2"}},
      {npy("<U2", "2,", bytes_of<char32_t>({0xe9, 0, 'a', 'b'})), {"ab", "é"}},
  };
  for (const auto& [file, classes] : cases) {
    const Dataset dataset = prepare_dataset(arrays(two_rows(), file));
    EXPECT_EQ(dataset.target.classes, classes);
    EXPECT_EQ(values_of<std::int32_t>(dataset.train.targets), (Ids{1, 0}));
  }
  const Dataset real =
      prepare_dataset(arrays(two_rows(), npy("<f8", "2, 2", bytes_of({1., 2., 3., 6.}))));
  EXPECT_EQ(values_of<float>(real.train.targets), (Floats{-1, -1, 1, 1}));
  EXPECT_EQ(real.target.mean, (std::vector<double>{2, 4}));
  EXPECT_EQ(real.target.scale, (std::vector<double>{1, 2}));
  DataRequest request = arrays(two_rows());
  request.spec.task = Task::regression;
  EXPECT_EQ(values_of<float>(prepare_dataset(request).train.targets), (Floats{1, -1}));
  request.rules = PreprocessingRules::first;
  EXPECT_EQ(values_of<float>(prepare_dataset(request).train.targets), (Floats{7, 3}));
}

TEST_F(Arrays, ChannelsComeLastUnlessTheArrayShowsOtherwise) {
  const struct {
    const char* shape;
    FirstLayer layer;
    std::int64_t channels;
  } cases[] = {
      {"2, 3, 10, 30", FirstLayer::other, 3}, {"2, 9, 10, 10", FirstLayer::other, 9},
      {"2, 10, 10, 9", FirstLayer::other, 9}, {"2, 3, 3, 100", FirstLayer::other, 100},
      {"2, 2, 150, 3", FirstLayer::other, 3}, {"2, 5, 9, 20", FirstLayer::other, 20},
      {"2, 4, 225", FirstLayer::conv1d, 4},   {"2, 9, 100", FirstLayer::conv1d, 100},
      {"2, 4, 225", FirstLayer::other, 1},
  };
  Random random(6, RandomStream::shuffle);
  std::string noise(1800, ' ');
  for (char& value : noise) value = static_cast<char>(random.bits());
  for (const auto& c : cases) {
    DataRequest request = arrays(npy("|u1", c.shape, noise));
    request.first_layer = c.layer;
    EXPECT_EQ(prepare_dataset(request).input.channels, c.channels) << c.shape;
  }
}

TEST_F(Arrays, CopiesStayOnOneSideUnlessRowsAreAlikeByChance) {
  const auto split = [&](std::uint32_t values) {
    Random random(7, RandomStream::shuffle);
    std::string rows(100 * 3, ' ');
    for (char& value : rows) value = static_cast<char>(random.below(values));
    DataRequest request =
        arrays(npy("|u1", "300, 3", rows + rows + rows), npy("|u1", "300,", std::string(300, 1)));
    request.spec.validation.fraction = 0.2;
    return prepare_dataset(request);
  };
  const Dataset measured = split(256);
  EXPECT_GT(measured.validation.rows, 30);
  EXPECT_EQ(inputs_on_both_sides(measured), 0);
  const Dataset rated = split(4);
  EXPECT_EQ(rated.validation.rows, 60);
  EXPECT_GT(inputs_on_both_sides(rated), 45);
}

TEST_F(Arrays, FaultsAreNamed) {
  const std::pair<std::string, const char*> inputs[] = {
      {npy("<f4", "2,", bytes_of({1.F, std::numeric_limits<float>::quiet_NaN()})), "x.npy[1]: "},
      {npy("<f8", "2,", bytes_of({1e300, 1.})), "x.npy[0]: "},
      {npy("<f4", "2, 2", bytes_of({1.F, 2.F, 3.F})), "takes 16 bytes, and there are 12"},
      {two_rows() + "more", "goes on after"},
      {two_rows().substr(0, 30), "header is truncated"},
      {npy("|u1", "3,", "abc"), "2 rows of targets for the 3 rows"},
      {npy("|u1", "2, 99999999999, 99999999999", ""), "beyond the limit"},
      {npy("|u1", "0, 2", ""), "[0, 2]"},
      {npy("|O", "2,", ""), "Python objects"},
      {npy("<c8", "2,", ""), "'<c8'"},
      {"x,y\n1,2\n", "no NPY or IDX"},
  };
  for (const auto& [file, message] : inputs) EXPECT_TRUE(mentions(refusal(arrays(file)), message));

  DataRequest request = arrays(two_rows());
  const auto with_test = [&](const std::string& x, const std::string& y) {
    request.spec.test = {.inputs = write("tx.npy", x), .targets = write("ty.npy", y)};
    return refusal(request);
  };
  EXPECT_TRUE(
      mentions(with_test(two_rows(), npy("|u1", "2,", "\3\4")), "ty.npy[1]: the label '4'"));
  EXPECT_TRUE(mentions(with_test(npy("|i1", "2, 2", "abcd"), two_labels()), "[N, 1]"));
  EXPECT_TRUE(mentions(with_test(two_labels(), two_labels()), "uint8"));
  request.spec.ignore = {"x"};
  EXPECT_TRUE(mentions(refusal(request), "`data.ignore` is for tables"));
  request = arrays(npy("|i1", "2,", "\1\xff"));
  request.first_layer = FirstLayer::embedding;
  EXPECT_TRUE(mentions(refusal(request), "x.npy[1]: -1 is no token id"));
}

TEST_F(Arrays, MangledFilesAreReadOrRefusedAndNeverCrash) {
  Random random(4, RandomStream::shuffle);
  const Strings files = {two_rows(), npy("|u1", "2, 2, 2", "abcdefgh", true), two_labels(),
                         npy("<U1", "2,", bytes_of<char32_t>({'a', 'b'})),
                         "\0\0\x08\2\0\0\0\2\0\0\0\1xy"s};
  int refused = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const std::string file = mangled(files[trial % files.size()], random);
    if (refusal(trial % 2 == 0 ? arrays(file) : arrays(two_rows(), file)) != "it was accepted")
      ++refused;
  }
  EXPECT_GT(refused, 750);
}

}  // namespace
}  // namespace gpurun
