#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "common/protocol/channel.h"
#include "runner/supervise/rendezvous/connector.h"
#include "runner/supervise/rendezvous/secret.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
using Side = Handshake::Side;
using State = Handshake::State;

std::array<Descriptor, 2> connected_pair() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::string take(const Descriptor& socket) {
  std::array<char, 256> bytes{};
  const ssize_t count = ::read(socket.get(), bytes.data(), bytes.size());
  return {bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

void put(const Descriptor& socket, const std::string& bytes) {
  ASSERT_EQ(::write(socket.get(), bytes.data(), bytes.size()), std::ssize(bytes));
}

TEST(MeetingKey, IsTheHmacSha256OfItsPartsAndTheirSizes) {
  // From Python: hmac.digest(b"secret", b"2:ab1:c", "sha256")
  EXPECT_EQ(rendezvous_key("secret", {"ab", "c"}).substr(0, 8),
            std::string("\x4a\xce\x05\x38\x6e\xd1\x88\x61", 8));
  EXPECT_NE(rendezvous_key("secret", {"ab", "c"}), rendezvous_key("secret", {"a", "bc"}));
}

TEST(Handshake, AProofHoldsForOneConnectionAndOneSide) {
  auto [host_end, to_host] = connected_pair();
  auto [guest_end, to_guest] = connected_pair();
  Handshake host(std::move(host_end), Side::host, "key", 60s);
  Handshake guest(std::move(guest_end), Side::guest, "key", 60s);
  const std::string challenge = take(to_host);
  put(to_guest, challenge);
  EXPECT_EQ(guest.advance(), State::under_way);
  const std::string answer = take(to_guest);
  put(to_host, answer);
  EXPECT_EQ(host.advance(), State::proven);
  put(to_guest, take(to_host));
  EXPECT_EQ(guest.advance(), State::proven);

  auto [later_host_end, to_later_host] = connected_pair();
  Handshake later_host(std::move(later_host_end), Side::host, "key", 60s);
  put(to_later_host, answer);
  EXPECT_EQ(later_host.advance(), State::other_key);

  auto [later_guest_end, to_later_guest] = connected_pair();
  Handshake later_guest(std::move(later_guest_end), Side::guest, "key", 60s);
  put(to_later_guest, challenge);
  EXPECT_EQ(later_guest.advance(), State::under_way);
  put(to_later_guest, take(to_later_guest).substr(32));
  EXPECT_EQ(later_guest.advance(), State::other_key);
}

TEST(RendezvousConnector, GivesBothEndsTheSilenceThatIsAllowed) {
  const int port = PortReservation(0).port();
  RendezvousOptions node_protocol{
      .node = 0, .host = "127.0.0.1", .port = port, .key = "key", .silence = 7s};
  RendezvousConnector host(node_protocol);
  node_protocol.node = 1;
  RendezvousConnector guest(node_protocol);
  host.seek();
  guest.seek();
  std::vector<Descriptor> ends;
  for (int turn = 0; turn < 1000 && ends.size() < 2; ++turn) {
    for (RendezvousConnector* door : {&host, &guest}) {
      std::ranges::move(door->arrivals(), std::back_inserter(ends));
    }
    wait_for({}, 1ms);
  }
  ASSERT_EQ(ends.size(), 2U);
  for (const Descriptor& end : ends) {
    int milliseconds = 0;
    socklen_t size = sizeof milliseconds;
    ASSERT_EQ(::getsockopt(end.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, &size), 0);
    EXPECT_EQ(milliseconds, 7000);
  }
}

TEST(MeetingSecret, IsMadeOnceAndForItsOwnerAlone) {
  const Sandbox home;
  const std::filesystem::path file = home.path() / ".config/gpurun/rdzv-secret";
  const EnvironmentMap environment = {{"HOME", home.path()}};
  make_secret(file);
  const std::string secret = find_secret(environment);
  EXPECT_EQ(secret.size(), 64U);
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms{0600});
  make_secret(file);
  EXPECT_EQ(find_secret(environment), secret);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(file.parent_path()), {}), 1);
}

}  // namespace
}  // namespace gpurun
