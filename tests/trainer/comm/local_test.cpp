#include "trainer/comm/local.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "common/core/error.h"

namespace gpurun {
namespace {

/// This process is rank 0 of two, and a child that calls `work` is rank 1.
class LocalGroup : public testing::Test {
 protected:
  template <typename Work>
  void start(const Work& work) {
    Descriptor memory(::memfd_create("test", 0));
    peer_ = ::fork();
    ASSERT_GE(peer_, 0);
    if (peer_ == 0) {
      ::alarm(20);
      ::_exit(work(*make_local_communicator(std::move(memory), 1, 2)) ? 0 : 1);
    }
    own = make_local_communicator(std::move(memory), 0, 2);
  }

  [[nodiscard]] int status_of_peer() const {
    int status = -1;
    ::waitpid(peer_, &status, 0);
    return status;
  }

  std::unique_ptr<Communicator> own;

 private:
  pid_t peer_ = -1;
};

TEST_F(LocalGroup, WaitsForALateRank) {
  start([](Communicator& peer) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    std::array values = {10.0F, 20.0F};
    peer.start(CollectiveKind::all_reduce, values);
    peer.finish();
    std::array<std::byte, 1> byte{};
    peer.broadcast(byte);
    return values == std::array{11.0F, 22.0F} && byte[0] == std::byte{7};
  });
  std::array values = {1.0F, 2.0F};
  own->start(CollectiveKind::all_reduce, values);
  own->finish();
  std::array byte = {std::byte{7}};
  own->broadcast(byte);
  EXPECT_EQ(values, (std::array{11.0F, 22.0F}));
  EXPECT_EQ(own->collectives_entered(), 2);
  EXPECT_EQ(status_of_peer(), 0);
}

TEST_F(LocalGroup, NamesARankThatWasKilled) {
  start([](Communicator& /*peer*/) { return ::raise(SIGKILL) == 0; });
  std::array values = {1.0};
  try {
    own->sum(values);
    ADD_FAILURE() << "the sum returned";
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::peer_lost);
    EXPECT_EQ(error.diagnoses().front().cause, "rank 1 ended while this one waited for it");
  }
  EXPECT_EQ(status_of_peer(), SIGKILL);
}

}  // namespace
}  // namespace gpurun
