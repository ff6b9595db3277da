#include "trainer/data/sources/image/framing.h"

#include "tests/trainer/data/bmp_files.h"
#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {
namespace {

using Filter = ImageFraming::Filter;
using Samples = std::vector<std::uint8_t>;

// The checksums are of what Pillow 13 makes of the same noise.
TEST(Framing, GivesPillowsBytes) {
  const struct {
    std::int64_t height, width, channels, kept_height, kept_width;
    ImageFraming framing;
    std::uint32_t checksum;
  } cases[] = {
      {37, 53, 3, 16, 16, {18, 0, 0, Filter::bicubic, true}, 0x167aa028},
      {37, 53, 3, 16, 16, {19, 0, 0, Filter::bicubic, true}, 0xe44221c2},
      {37, 53, 3, 16, 16, {19, 0, 0, Filter::bicubic, false}, 0x4e371042},
      {90, 31, 3, 12, 20, {0, 12, 20, Filter::bilinear, false}, 0xf9ed202d},
      {5, 7, 3, 16, 16, {16, 0, 0, Filter::bicubic, false}, 0x667e972d},
      {40, 23, 1, 8, 8, {9, 0, 0, Filter::bilinear, true}, 0x6ae9a356},
      {20, 30, 3, 16, 16, {9, 0, 0, Filter::bilinear, true}, 0x670a3ca1},
      {20, 30, 3, 16, 16, {9, 0, 0, Filter::bilinear, false}, 0x4d334404},
  };
  for (const auto& c : cases) {
    const Shape from{ShapeKind::image, c.height, c.width, c.channels};
    const Shape to{ShapeKind::image, c.kept_height, c.kept_width, c.channels};
    std::vector<std::byte> noise(from.count());
    for (std::uint32_t state = 1; std::byte & value : noise) {
      state = state * 1664525 + 1013904223;
      value = static_cast<std::byte>(state >> 24U);
    }
    std::vector<std::byte> record(to.count(), std::byte{7});
    frame_image(noise, from, c.framing, to, record);
    EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(record.data()), record.size()), c.checksum)
        << "case " << &c - cases;
  }
}

TEST(Framing, AnImageIsTurnedUprightFirst) {
  const std::string path = GPURUN_SOURCE_DIR "/tests/fixtures/images/turned.png";
  const ImageHeader header = measure_image(path);
  ASSERT_NE(header.height, header.width);
  const Shape shape{ShapeKind::image, header.height, header.width, 3};
  std::vector<std::byte> upright(shape.count());
  std::vector<std::byte> framed(shape.count());
  decode_image(path, shape, {}, upright);
  decode_framed(content_of(path), path, shape, {std::min(shape.height, shape.width)}, {}, framed);
  EXPECT_EQ(framed, upright);
}

class FramedImages : public DataTest {
 protected:
  /// Two dim images of 1 x 4, for a model that takes their middle 1 x 2.
  DataRequest job(const std::string& train) {
    write("set/a/1.bmp", grey_bmp(4, 1, "\1\2\3\4"));
    write("set/b/1.bmp", grey_bmp(4, 1, "\5\6\7\1"));
    write("list.csv", "n,file,y\n1,set/a/1.bmp,a\n2,set/b/1.bmp,b\n");
    DataRequest request{.pretrained = PretrainedInput{.name = "tiny/vit",
                                                      .shape = {ShapeKind::image, 1, 2, 3},
                                                      .framing = {1, 0, 0, Filter::bicubic, true}}};
    request.spec.train.files = {folder / train};
    if (train.ends_with(".csv")) request.spec.target = {"y"};
    request.spec.validation.fraction = 0;
    return request;
  }
};

TEST_F(FramedImages, FoldersAndTablesAreFramedAndInherited) {
  for (const char* train : {"set", "list.csv"}) {
    DataRequest request = job(train);
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(values_of<std::uint8_t>(dataset.train.inputs),
              (Samples{2, 2, 2, 3, 3, 3, 6, 6, 6, 7, 7, 7}));
    EXPECT_EQ(dataset.input, request.pretrained->shape);
    EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").image.framing,
              request.pretrained->framing);
    EXPECT_TRUE(dataset.preprocessing.starts_with(R"({"version":4,)"));
    request.pretrained->fixed_size = true;
    expect_reproducible(request, dataset);
    request.pretrained->framing.filter = Filter::bilinear;
    EXPECT_NE(prepare_dataset(request).fingerprint, dataset.fingerprint);
    request.pretrained.reset();
    request.inherited_preprocessing = dataset.preprocessing;
    EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
  }
}

TEST_F(FramedImages, AnotherSizeScalesTheFraming) {
  DataRequest request = job("set");
  request.pretrained->shape = {ShapeKind::image, 224, 224, 3};
  request.pretrained->framing = {256};
  request.spec.image = ImageSpec{.height = 28, .width = 14};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.input, (Shape{ShapeKind::image, 28, 14, 3}));
  EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").image.framing, ImageFraming{32});
  EXPECT_EQ(scaled_framing({0, 256, 224}, request.pretrained->shape, dataset.input),
            (ImageFraming{0, 32, 14}));
  request.pretrained->fixed_size = true;
  EXPECT_TRUE(mentions(refusal(request), "tiny/vit takes only images of 224x224"));
}

TEST_F(FramedImages, OtherDataIsRefusedByTheModelsName) {
  write("numbers.csv", "x,y\n1.5,a\n2.5,b\n");
  write("texts/a/1.txt", "good");
  write("texts/b/1.txt", "bad");
  EXPECT_TRUE(mentions(refusal(job("numbers.csv")), "tiny/vit takes image files, and the table"));
  EXPECT_TRUE(mentions(refusal(job("texts")), "the data is folders of texts"));
  DataRequest request = job("set");
  request.spec.image = ImageSpec{.channels = 1};
  EXPECT_TRUE(mentions(refusal(request), "tiny/vit takes images with 3 channels"));
  request.spec.image.reset();
  request.pretrained->shape.kind = ShapeKind::tokens;
  EXPECT_TRUE(mentions(refusal(request), "takes texts, and the data is folders of images"));
}

}  // namespace
}  // namespace gpurun
