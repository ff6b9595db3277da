// Tables that come through a pipe, as those of `predict` may.
#include <sys/stat.h>

#include <thread>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {
namespace {

class Pipes : public DataTest {
 protected:
  std::filesystem::path make_pipe(const std::string& name) {
    EXPECT_EQ(::mkfifo((folder / name).c_str(), 0600), 0);
    return folder / name;
  }
};

TEST_F(Pipes, ATableIsDetectedAndThenReadOnce) {
  const std::string filler(1000, 'z');
  std::string text = "Report\nx;t;y\n";
  int rows = 0;
  while (text.size() < PipeInput::kKeptBytes + 100'000) {
    text += std::to_string(rows++) + ";" + filler + ";a\n";
  }
  for (const bool packed : {false, true}) {
    const std::string bytes = packed ? gzipped(text) : text;
    const std::vector files = {make_pipe(packed ? "packed" : "plain")};
    const std::jthread writer([&] { std::ofstream(files.front(), std::ios::binary) << bytes; });
    const Table piped(files, table(""));
    EXPECT_EQ(piped.names(), (Strings{"x", "t", "y"}));
    int count = 0;
    for (TableRows row(piped); row.next(); ++count) EXPECT_EQ(row[0], std::to_string(count));
    EXPECT_EQ(count, rows);
    if (!packed) {
      EXPECT_THROW(TableRows(piped).next(), Error);
    }
  }
}

TEST_F(Pipes, TrainingRefusesOneWithoutWaiting) {
  DataRequest request = table("");
  request.spec.train.files = {make_pipe("pipe")};
  EXPECT_TRUE(mentions(refusal(request), "not a regular file"));
  request.spec.train = {.inputs = folder / "pipe", .targets = folder / "pipe"};
  request.spec.target.clear();
  EXPECT_TRUE(mentions(refusal(request), "not a regular file"));
}

}  // namespace
}  // namespace gpurun
