#include "runner/report/preparation_view.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <cstdlib>

#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

/// What is shown of a hundred images that take `seconds` each.
std::string shown(const Descriptor& reader, const Descriptor& writer, double seconds) {
  {
    Console console(writer.get());
    PreparationView view(console);
    for (int done = 0; done <= 100; ++done)
      view.progressed({"decoding", done, 100}, done * seconds);
  }
  std::string text;
  std::array<char, 4096> buffer{};
  pollfd ready{.fd = reader.get(), .events = POLLIN};
  while (::poll(&ready, 1, 100) > 0) {
    text.append(buffer.data(), ::read(reader.get(), buffer.data(), buffer.size()));
  }
  return text;
}

TEST(PreparationView, ALogGetsALineNowAndThen) {
  const Pipe pipe = make_pipe();
  EXPECT_EQ(shown(pipe.reader, pipe.writer, 0.02), "");
  EXPECT_EQ(shown(pipe.reader, pipe.writer, 0.25),
            "preparing the data: 12% decoding, 22 s left\n"
            "preparing the data: 52% decoding, 12 s left\n"
            "preparing the data: 92% decoding, 2.00 s left\n");
}

TEST(PreparationView, ATerminalGetsABarThatIsErased) {
  ::setenv("TERM", "xterm", 1);
  const Descriptor screen(::posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_TRUE(screen && ::unlockpt(screen.get()) == 0);
  const Descriptor terminal(::open(::ptsname(screen.get()), O_RDWR | O_NOCTTY));
  EXPECT_EQ(shown(screen, terminal, 0.001), "");
  const std::string text = shown(screen, terminal, 0.125);
  EXPECT_NE(text.find("[########--------] 50% decoding, 6.25 s left"), std::string::npos) << text;
  EXPECT_TRUE(text.ends_with("\x1b[K")) << text;
}

}  // namespace
}  // namespace gpurun
