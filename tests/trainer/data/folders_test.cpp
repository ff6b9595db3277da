#include <fmt/core.h>

#include "tests/trainer/data/bmp_files.h"
#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/sources/image/decoder.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::uint8_t>;
using Labels = std::vector<std::int32_t>;

class Folders : public DataTest {
 protected:
  /// An image of one pixel, which tells it from the others.
  fs::path dot(const std::string& name, int grey) {
    return write(name, grey_bmp(1, 1, {static_cast<char>(grey)}));
  }
  DataRequest job(const Strings& train) {
    DataRequest request{.places = {.file = "job.yaml"}, .context = {.threads = 3}};
    for (const std::string& name : train) request.spec.train.files.push_back(folder / name);
    request.spec.validation.fraction = 0;
    return request;
  }
  static Bytes pixels(const Records& records) { return values_of<std::uint8_t>(records.inputs); }
  static Labels labels(const Records& records) { return values_of<std::int32_t>(records.targets); }
};

TEST_F(Folders, NestingAndLinksAreFollowedAndLitterIsNot) {
  dot("set/cat/2.bmp", 1);
  dot("set/cat/10", 2);
  dot("set/cat/more/1.BMP", 3);
  dot("elsewhere/1.bmp", 4);
  dot("set/cover.bmp", 9);
  fs::create_directory_symlink(folder / "elsewhere", folder / "set/dog");
  fs::create_directory_symlink(folder / "set", folder / "set/cat/more/up");
  fs::create_directory(folder / "set/owl");
  for (const char* name : {"set/.DS_Store", "set/cat/._2.bmp", "set/cat/Thumbs.db", "set/README.md",
                           "set/__MACOSX/cat/2.bmp", "set/.ipynb_checkpoints/1.bmp",
                           "set/cat/2.bmp:Zone.Identifier"}) {
    write(name, "litter");
  }
  const DataRequest request = job({"set"});
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(dataset.target.classes, (Strings{"cat", "dog"}));
  EXPECT_EQ(pixels(dataset.train), (Bytes{1, 2, 3, 4}));
  EXPECT_EQ(labels(dataset.train), (Labels{0, 0, 0, 1}));
  EXPECT_TRUE(mentions(said(dataset, "files_left_out"), ": 'README.md', 'cover.bmp'\n"));
  EXPECT_TRUE(mentions(said(dataset, "empty_class_folders"), ": 'owl'\n"));
  expect_reproducible(request, dataset);
}

TEST_F(Folders, GlobsAndListsGiveTheSameData) {
  dot("set/10/a.bmp", 1);
  dot("set/9/a.bmp", 2);
  const Dataset dataset = prepare_dataset(job({"set/"}));
  EXPECT_EQ(dataset.target.classes, (Strings{"9", "10"}));
  for (const Strings& train : {Strings{"set/*"}, {"set/*/*.bmp"}, {"set/9/", "set/10"}}) {
    EXPECT_EQ(prepare_dataset(job(train)).fingerprint, dataset.fingerprint) << train.front();
  }
}

TEST_F(Folders, ATestFolderMayLackClassesButNotAddThem) {
  dot("train/cat/1.bmp", 1);
  dot("train/dog/1.bmp", 2);
  dot("test/Dog/1.bmp", 3);
  DataRequest request = job({"train"});
  request.spec.test.files = {folder / "test"};
  EXPECT_EQ(labels(prepare_dataset(request).test), (Labels{1}));
  dot("test/owl/1.bmp", 4);
  EXPECT_TRUE(mentions(refusal(request), "test/owl: 'owl' is not a class"));
  request.spec.test.files = {folder / "test/owl"};
  EXPECT_TRUE(mentions(refusal(request), "gpurun predict"));
}

TEST_F(Folders, TheWrongLevelOrKeyIsRefusedWithAPointer) {
  for (const char* name : {"train/cat", "train/dog", "test/cat"}) {
    dot(fmt::format("set/{}/1.bmp", name), 1);
  }
  EXPECT_TRUE(mentions(refusal(job({"set"})), "such as " + (folder / "set/train").string()));
  EXPECT_TRUE(mentions(refusal(job({"set/train/cat"})), "not in a folder for each class"));
  EXPECT_TRUE(mentions(refusal(job({"set/train/cat/*.bmp"})), "not in a folder for each class"));
  DataRequest request = job({"set/train"});
  request.spec.target = {"label"};
  EXPECT_TRUE(mentions(refusal(request), "`data.target` is for tables"));
  request.spec.target.clear();
  request.spec.task = Task::regression;
  EXPECT_TRUE(mentions(refusal(request), "folders give classes"));
}

TEST_F(Folders, ClassesThatAModelCouldNotNameApartAreRefused) {
  dot("set/p\xe8re/1.bmp", 1);
  dot("set/m\xe8re/1.bmp", 2);
  EXPECT_EQ(prepare_dataset(job({"set"})).target.classes, (Strings{"m\ufffdre", "p\ufffdre"}));
  dot("set/m\xfbre/1.bmp", 3);
  EXPECT_TRUE(mentions(refusal(job({"set"})), R"('m\xe8re' and 'm\xfbre' differ only)"));
}

TEST_F(Folders, ValidationTakesItsShareOfEachClassOnAnyThreads) {
  for (int i = 0; i < 30; ++i) dot(fmt::format("set/{}/{}.bmp", i < 20 ? "a" : "b", i), i);
  DataRequest request = job({"set"});
  request.spec.validation.fraction = 0.1;
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(labels(dataset.validation), (Labels{0, 0, 1}));
  request.context.threads = 1;
  expect_reproducible(request, dataset);
  request.spec.validation.by = ValidationSpec::By::last;
  EXPECT_EQ(pixels(prepare_dataset(request).validation), (Bytes{18, 19, 29}));
}

TEST_F(Folders, AreDecodedOnceUntilAFileChanges) {
  for (int i = 0; i < 1100; ++i) dot(fmt::format("set/{}/{}.bmp", i / 600, i), i % 251);
  DataRequest request = job({"set"});
  std::int64_t done = 0;
  request.context = {.threads = 2, .progressed = [&](const PreparationProgress& progress) {
                       EXPECT_GE(progress.done, done);
                       done = progress.done;
                     }};
  const Bytes first = pixels(prepare_dataset(request).train);
  ASSERT_EQ(std::exchange(done, 0), 1100);
  for (int i = 0; i < 1100; ++i) ASSERT_EQ(first[i], i % 251);
  request.spec.augment.flip = true;
  EXPECT_EQ(pixels(prepare_dataset(request).train), first);
  EXPECT_EQ(done, 0);
  dot("set/0/0.bmp", 77);
  EXPECT_EQ(pixels(prepare_dataset(request).train).front(), 77);
}

TEST_F(Folders, LargeImagesAreReducedAndBlankOnesPointedOut) {
  write("set/a/1.bmp", grey_bmp(400, 100, std::string(40'000, 'x')));
  const Dataset dataset = prepare_dataset(job({"set"}));
  EXPECT_EQ(dataset.input, (Shape{ShapeKind::image, 48, 192, 1}));
  EXPECT_TRUE(mentions(said(dataset, "images_resized"), "100x400"));
  EXPECT_TRUE(mentions(said(dataset, "blank_images"), "set/a/1.bmp"));
}

TEST_F(Folders, ATableListsImagesRelativeToItself) {
  dot("images/a.bmp", 1);
  dot("images/b.bmp", 2);
  DataRequest request = table("note,file,y\n,images/b.bmp,x\n,gone.bmp,\n,images\\a.bmp,z\n");
  request.spec.test.files = {write("images/test.csv", "y,file\nz,b.bmp\n")};
  const Dataset dataset = prepare_dataset(request);
  EXPECT_EQ(pixels(dataset.train), (Bytes{2, 1}));
  EXPECT_EQ(pixels(dataset.test), (Bytes{2}));
  EXPECT_EQ(labels(dataset.test), (Labels{1}));
  EXPECT_EQ(read_preprocessing(dataset.preprocessing, "").image.column, "file");
  expect_reproducible(request, dataset);
  dot("images/a.bmp", 3);
  EXPECT_EQ(pixels(prepare_dataset(request).train), (Bytes{2, 3}));
  EXPECT_TRUE(mentions(refusal(table("file,y\nimages/a.bmp,x\n,z\n")), "train.csv:3"));
  EXPECT_TRUE(mentions(refusal(table("file,y\nc.bmp,x\nd.bmp,z\n")), "none of the files"));
}

TEST_F(Folders, ListedImagesAreFoundBelowTheTableIfOnlyOneFolderFits) {
  dot("photos/a.bmp", 1);
  dot("photos/b.bmp", 2);
  DataRequest request = table("file,y\nb.bmp,x\na.bmp,z\n");
  EXPECT_EQ(pixels(prepare_dataset(request).train), (Bytes{2, 1}));
  dot("masks/b.bmp", 3);
  EXPECT_TRUE(mentions(refusal(request), "masks/b.bmp or "));
  dot("input/train_images/a.bmp", 4);
  dot("input/train_images/b.bmp", 5);
  EXPECT_EQ(pixels(prepare_dataset(request).train), (Bytes{5, 4}));
  request = table("id,y\nb,x\na,z\n");
  request.spec.image = ImageSpec{.column = "id"};
  EXPECT_EQ(pixels(prepare_dataset(request).train), (Bytes{5, 4}));
  // The training images of the same names do not stand in for missing ones.
  dot("test/c.bmp", 6);
  request.spec.test.files = {write("test.csv", "id,y\na,z\n")};
  EXPECT_FALSE(mentions(refusal(request), "accepted"));
}

TEST_F(Folders, CopiesOfAFileStayOnOneSide) {
  std::string listing = "file,y\n";
  for (int i = 0; i < 120; ++i) {
    const std::string name = fmt::format("{}/{}", i % 2, i);
    dot("images/" + name + ".bmp", i % 40);
    write("texts/" + name + ".txt",
          fmt::format("{} w{} w{}", i < 40 ? "Say" : "say", i % 40, (i + 1) % 40));
    listing += fmt::format("images/{}.bmp,{}\n", name, i % 2);
  }
  for (DataRequest request : {job({"images"}), job({"texts"}), table(listing)}) {
    request.spec.validation.fraction = 0.3;
    const Dataset dataset = prepare_dataset(request);
    EXPECT_GT(dataset.validation.rows, 15);
    EXPECT_EQ(inputs_on_both_sides(dataset), 0);
    request.rules = PreprocessingRules::first;
    EXPECT_GT(inputs_on_both_sides(prepare_dataset(request)), 0);
  }
}

TEST_F(Folders, TextsWithAnotherEndingAreNotLost) {
  for (const char* name : {"ham/1.txt", "ham/2.txt", "ham/3.txt", "ham/4.txt", "ham/5.txt",
                           "spam/1.txt", "ham/1.ann", "ham/2.ann"}) {
    write(fmt::format("set/{}", name), "see you");
  }
  EXPECT_EQ(prepare_dataset(job({"set"})).train.rows, 6);
  write("set/spam/2.eml", "win");
  write("set/spam/3.eml", "win");
  EXPECT_TRUE(mentions(refusal(job({"set"})), "'2.eml'"));
  EXPECT_EQ(prepare_dataset(job({"set/*/*.txt"})).train.rows, 6);
}

TEST_F(Folders, ATableWithOtherInputsUsesItsImagesOnlyIfAsked) {
  dot("a.bmp", 1);
  DataRequest request = table("file,weight,y\na.bmp,1.5,x\na.bmp,0.5,z\n");
  EXPECT_TRUE(mentions(refusal(request), "`data.image.column`"));
  request.spec.ignore = {"file"};
  EXPECT_EQ(prepare_dataset(request).input.kind, ShapeKind::vector);
  request.spec.ignore = {};
  request.spec.image = ImageSpec{};
  const Dataset images = prepare_dataset(request);
  EXPECT_EQ(images.input.kind, ShapeKind::image);
  EXPECT_TRUE(mentions(said(images, "columns_left_out"), "'weight'"));
}

TEST_F(Folders, OfTextsEqualATableOfThem) {
  write("set/ham/1.txt", "see you\r\n");
  write("set/ham/2.txt.gz", gzipped("café, then"));
  write("set/spam/1.txt", "\xef\xbb\xbfwin, win");
  write("set/spam/urls.dat", "no example");
  write("set/spam/README.txt", "nor this");
  DataRequest request = job({"set"});
  const Dataset dataset = prepare_dataset(request);
  expect_reproducible(request, dataset);
  DataRequest column = table("text,y\nsee you,ham\n\"café, then\",ham\n\"win, win\",spam\n");
  column.spec.text = TextSpec{.column = "text"};
  EXPECT_EQ(pixels(dataset.train), pixels(prepare_dataset(column).train));
  request.inherited_preprocessing = dataset.preprocessing;
  EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
}

TEST(Bmp, RunsMayJumpOverPixels) {
  using namespace std::string_literals;
  const std::string runs = "\1\7\0\2\1\1\1\x09\0\1"s;
  Bytes record(9);
  decode_image(grey_bmp(3, 3, runs, 1), "runs.bmp", {ShapeKind::image, 3, 3, 1}, {},
               std::as_writable_bytes(std::span(record)));
  EXPECT_EQ(record, (Bytes{0, 0, 0, 0, 0, 9, 7, 0, 0}));
}

TEST(Images, MangledFilesAreDecodedOrRefusedByName) {
  Random random(1, RandomStream::shuffle);
  std::vector<std::byte> record(5 * 4 * 3);
  for (const char* name :
       {"turned.png", "turned.jpg", "progressive.jpg", "runs.bmp", "masks.bmp"}) {
    const std::string sound =
        content_of(fs::path(GPURUN_SOURCE_DIR) / "tests/fixtures/images" / name);
    const Shape shape{ShapeKind::image, 5, 4, 3};
    decode_image(sound, name, shape, {}, record);
    int refused = 0;
    for (int trial = 0; trial < 400; ++trial) {
      std::string bytes = mangled(sound, random);
      // Sizes have their own test, and would only make this one slow.
      if (sound.starts_with("BM") && bytes.size() > 26) bytes.replace(18, 8, sound, 18, 8);
      try {
        decode_image(bytes, name, shape, {}, record);
      } catch (const Error& error) {
        ASSERT_EQ(error.diagnoses().front().where, name);
        ++refused;
      }
    }
    EXPECT_GT(refused, 40) << name;
  }
}

}  // namespace
}  // namespace gpurun
