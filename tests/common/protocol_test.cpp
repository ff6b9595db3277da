#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <limits>

#include "common/core/random.h"
#include "common/protocol/agent_socket.h"
#include "common/protocol/channel.h"
#include "common/protocol/messages.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

std::string bytes_of(const Frame& frame) { return frame_head(frame) + frame.payload; }

template <typename Message>
Message round_trip(Message message) {
  FrameReader reader;
  reader.feed(bytes_of(encode(std::move(message))));
  return decode<Message>(reader.next().value());
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

TEST(Frame, HasAFixedLayout) {
  EXPECT_EQ(bytes_of({.kind = "ab", .rank = 258, .body = "{}", .payload = "xyz"}),
            "GPRN\12\0\2\0\2\1\0\0\2\0\0\0\3\0\0\0\0\0\0\0ab{}xyz"s);
}

TEST(Frame, SurvivesAnyCutOfTheStream) {
  const std::vector<Frame> frames = {{.kind = "a", .rank = 3, .body = "{}", .payload = "\0GPRN\n"s},
                                     {},
                                     {.kind = "b", .payload = std::string(300, '\xff')}};
  std::string stream;
  for (const Frame& frame : frames) stream += bytes_of(frame);
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed, RandomStream::split);
    FrameReader reader;
    std::vector<Frame> read;
    for (std::size_t at = 0; at < stream.size();) {
      const std::size_t size = 1 + random.below(40);
      reader.feed(std::string_view(stream).substr(at, size));
      at += size;
      while (std::optional<Frame> frame = reader.next()) read.push_back(*frame);
    }
    EXPECT_EQ(read, frames) << "seed " << seed;
  }
}

TEST(Frame, ForeignBytesAndOtherVersionsAreNamed) {
  const auto error_for = [](const std::string& bytes) {
    FrameReader reader;
    reader.feed(bytes);
    return error_of([&] { static_cast<void>(reader.next()); });
  };
  EXPECT_EQ(error_for("Welcome!"), "expected a message from gpurun, but got \"Welcome!\"");
  std::string newer = bytes_of({});
  newer[4] = 11;
  EXPECT_NE(error_for(newer).find("protocol version 11, another 10"), std::string::npos);
}

TEST(Frame, APreambleIsPassedOverHoweverItIsCut) {
  const std::string stream = "Welcome to GPR\n" + bytes_of({.kind = "a"});
  FrameReader reader;
  reader.skip_preamble();
  std::optional<Frame> frame;
  for (const char& byte : stream) {
    EXPECT_FALSE(frame);
    reader.feed({&byte, 1});
    frame = reader.next();
  }
  EXPECT_EQ(frame, Frame{.kind = "a"});
}

TEST(Frame, AnAbsurdSizeAllocatesNothing) {
  std::string bytes = bytes_of({.kind = "a"});
  bytes.replace(16, 8, 8, '\xff');
  FrameReader reader;
  reader.feed(bytes);
  EXPECT_FALSE(reader.next());
}

TEST(Messages, AnOutcomeArrivesExactly) {
  const Scores test{.rows = 3,
                    .loss = 0.1 + 0.2,
                    .accuracy = 1.0 / 3,
                    .r2 = -std::numeric_limits<double>::infinity(),
                    .per_class = {{"caf\xe9", 2, 0.5, 0.25, 0.125}, {"café", 1, 0, 0, 0}},
                    .confusion = {{1, 1}, {1, 0}}};
  const TrainingOutcome sent{.stopped = true,
                             .steps = std::int64_t{1} << 60,
                             .epochs = 2,
                             .kept_epoch = 1,
                             .samples = 7,
                             .peak_bytes = 9,
                             .seconds = {1, 2, 3, 4, std::nan("")},
                             .test = test};
  const TrainingOutcome got = round_trip(Finished{sent}).outcome;
  EXPECT_EQ(encode(Finished{got}), encode(Finished{sent}));
  EXPECT_TRUE(got.stopped);
  EXPECT_EQ(got.steps, sent.steps);
  EXPECT_TRUE(std::isnan(got.seconds.evaluation));
  EXPECT_FALSE(got.validation);
  ASSERT_TRUE(got.test);
  EXPECT_EQ(got.test->loss, test.loss);
  EXPECT_EQ(got.test->r2, test.r2);
  EXPECT_FALSE(got.test->rmse);
  EXPECT_EQ(got.test->per_class.at(0).name, "caf\xe9");
  EXPECT_EQ(got.test->confusion, test.confusion);
}

TEST(Messages, APieceOfAFileTravelsAsThePayload) {
  const SavePiece sent{SavedFile::model, "\0\xff weights"s};
  EXPECT_EQ(encode(sent).payload, sent.bytes);
  EXPECT_EQ(round_trip(sent).bytes, sent.bytes);
  EXPECT_EQ(round_trip(sent).file, SavedFile::model);
}

TEST(Messages, AnAssignmentKeepsItsExperimentAndPlaces) {
  const Assignment sent{
      .experiment = R"({"data": {"train": "/d.csv"}})",
      .places = {.file = "job.yaml", .by_key = {{"data", "job.yaml:1:1"}}},
      .starting_weights = "/here/model.safetensors",
      .store = "/cache/\xff.store",
      .workers = {{.speed = 2, .micro_batch = 5, .threads = 3, .cpus = {4, 6}}, {}}};
  const Assignment got = round_trip(Assign{sent}).assignment;
  EXPECT_EQ(got.experiment, sent.experiment);
  EXPECT_EQ(got.starting_weights, sent.starting_weights);
  EXPECT_EQ(got.places.by_key, sent.places.by_key);
  EXPECT_EQ(got.store, sent.store);
  ASSERT_EQ(got.workers.size(), 2U);
  EXPECT_EQ(got.workers[0].micro_batch, 5);
  EXPECT_EQ(got.workers[0].cpus, (std::vector{4, 6}));
}

TEST(Messages, AFailureKeepsItsFault) {
  const Error sent(Diagnosis{Fault::diverged, "step 4", "the loss is NaN", "lower the rate"});
  const Error got(round_trip(Failed{sent.diagnoses()}).diagnoses);
  EXPECT_EQ(got.fault(), Fault::diverged);
  EXPECT_STREQ(got.what(), sent.what());
}

TEST(Messages, ABodyThatDoesNotFitIsAnError) {
  for (const char* body : {"", "{", "[]", "{}", R"({"pid": "x", "version": ""})"}) {
    const std::string error =
        error_of([&] { static_cast<void>(decode<Hello>({.kind = "hello", .body = body})); });
    EXPECT_TRUE(error.starts_with("cannot read a 'hello' message")) << body << ": " << error;
  }
}

TEST(Channel, CarriesMoreThanASocketHoldsWithoutBlocking) {
  auto [near_end, far_end] = socket_pair();
  Channel sender(std::move(near_end));
  Channel receiver(std::move(far_end));
  const Frame big{.kind = "big", .payload = std::string(5'000'000, 'w')};
  sender.send(big);
  sender.send(encode(Stop{}, 1));
  sender.flush(1ms);  // Nobody is reading, so this gives up.
  std::vector<Frame> got;
  for (int turn = 0; turn < 10'000 && got.size() < 2; ++turn) {
    EXPECT_TRUE(sender.exchange().empty());
    for (Frame& frame : receiver.exchange()) got.push_back(std::move(frame));
  }
  EXPECT_TRUE(got == (std::vector{big, encode(Stop{}, 1)}));
}

TEST(Channel, DeliversADeadPeersLastWords) {
  auto [near_end, far_end] = socket_pair();
  Channel survivor(std::move(near_end));
  survivor.send(encode(Stop{}));
  Channel(std::move(far_end)).send(encode(Ready{}));
  survivor.send(encode(Stop{}));
  EXPECT_EQ(survivor.exchange(), std::vector{encode(Ready{})});
  EXPECT_TRUE(survivor.ended());
}

TEST(UnixSocket, WorksAtAPathBeyondTheLimitOfAnAddress) {
  std::string root = testing::TempDir() + "socket-XXXXXX";
  ASSERT_NE(::mkdtemp(root.data()), nullptr);
  const std::filesystem::path path = std::filesystem::path(root) / std::string(200, 'd') / "socket";
  std::filesystem::create_directory(path.parent_path());
  const Descriptor listener = listen_at(path);
  EXPECT_FALSE(accept_from(listener));
  Channel(connect_to(path)).send(encode(Ready{}));
  EXPECT_EQ(Channel(accept_from(listener)).exchange(), std::vector{encode(Ready{})});
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace gpurun
