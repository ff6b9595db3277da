#include "trainer/state/safetensors.h"
#include "tests/trainer/state/tensor_files.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "common/core/random.h"
#include "trainer/state/model_metadata.h"

namespace gpurun {
namespace {

class Safetensors : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  SafetensorsFile open(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return SafetensorsFile(path_);
  }

  static std::string file_of(const std::string& header, const std::string& data) {
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
  }

  static std::string sample() {
    return write_safetensors(
        {{"w", {2, 2}, {1, -2, 3.5F, 0}}},
        write_model_metadata({.hidden = {{.width = 9}},
                              .output = {.width = 2},
                              .preprocessing = "{}",
                              .target = {.names = {"y"}, .classes = {"no", "yes"}}}));
  }

 private:
  std::filesystem::path path_ = testing::TempDir() + "weights-" + std::to_string(::getpid());
};

TEST_F(Safetensors, ReadsWhatItWrote) {
  const SafetensorsFile file = open(sample());
  EXPECT_EQ(floats_of(file, "w"), (std::vector<float>{1, -2, 3.5F, 0}));
  const ModelMetadata card = read_model_metadata(file).value_or(ModelMetadata{});
  EXPECT_EQ(card.hidden.at(0).width, 9);
  EXPECT_EQ(card.target.classes, (std::vector<std::string>{"no", "yes"}));
}

TEST_F(Safetensors, AnyTensorsSurviveWritingAndReading) {
  Random random(2, RandomStream::shuffle);
  const auto text = [&] {
    const std::vector<std::string> pieces = {"a", "\"", "\\", "[[[[[[", "{", ",", "\n", "é", "."};
    std::string made;
    while (random.below(8) > 0) made += pieces[random.below(pieces.size())];
    return made;
  };
  for (int trial = 0; trial < 200; ++trial) {
    const Metadata metadata = {{text(), text()}, {text(), text()}};
    std::vector<NamedTensor> tensors(random.below(5));
    for (int index = 0; NamedTensor & tensor : tensors) {
      tensor.name = text() + std::to_string(index++);
      tensor.shape.resize(random.below(4));
      std::size_t count = 1;
      for (std::int64_t& axis : tensor.shape) count *= axis = random.below(5);
      while (tensor.values.size() < count) tensor.values.push_back(random.normal());
    }
    const std::string bytes = write_safetensors(tensors, metadata);
    const SafetensorsFile file(bytes, "weights");
    EXPECT_EQ(file.metadata(), metadata);
    ASSERT_EQ(file.entries().size(), tensors.size());
    for (const NamedTensor& tensor : tensors) {
      EXPECT_EQ(file.entries().at(tensor.name).shape, tensor.shape);
      EXPECT_EQ(floats_of(file, tensor.name), tensor.values);
    }
  }
}

TEST_F(Safetensors, SizesMustBeWholeAndNotNegative) {
  for (const std::string shape : {"[-1,-1]", "[1.5]", "[1e300]", "1"}) {
    const std::string header = R"({"w":{"dtype":"F32","data_offsets":[0,4],"shape":)" + shape;
    EXPECT_THROW(open(file_of(header + "}}", "abcd")), Error) << shape;
  }
}

TEST_F(Safetensors, WidensHalfPrecision) {
  const SafetensorsFile file = open(file_of(
      R"({"h":{"dtype":"F16","shape":[3],"data_offsets":[0,6]},"b":{"dtype":"BF16","shape":[1],"data_offsets":[6,8]}})",
      std::string("\x00\x3c\x00\xc1\x01\x00\x20\xc0", 8)));
  EXPECT_EQ(floats_of(file, "h"), (std::vector<float>{1, -2.5F, 0x1p-24F}));
  EXPECT_EQ(floats_of(file, "b"), std::vector<float>{-2.5F});
  EXPECT_FALSE(read_model_metadata(file));
}

TEST_F(Safetensors, ANewerFormatIsRefused) {
  const SafetensorsFile file = open(write_safetensors({}, {{"gpurun_format", "2"}}));
  EXPECT_THROW(static_cast<void>(read_model_metadata(file)), Error);
}

TEST_F(Safetensors, EveryTruncationIsRefused) {
  const std::string whole = sample();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THROW(open(whole.substr(0, length)), Error) << length;
  }
}

TEST_F(Safetensors, DamageIsReportedAsBadInput) {
  Random random(1, RandomStream::shuffle);
  const std::string whole = sample();
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes = whole;
    bytes[random.below(static_cast<std::uint32_t>(bytes.size()))] =
        static_cast<char>(random.below(128));
    try {
      const SafetensorsFile file = open(bytes);
      for (const auto& entry : file.entries()) static_cast<void>(floats_of(file, entry.first));
      static_cast<void>(read_model_metadata(file));
    } catch (const Error& error) {
      EXPECT_EQ(exit_code(error.fault()), 2) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace gpurun
