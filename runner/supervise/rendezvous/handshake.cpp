#include "runner/supervise/rendezvous/handshake.h"

#include <fmt/core.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/version.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

#include "runner/supervise/rendezvous/secret.h"

namespace gpurun {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kGreeting = "gpurun launch 1\n";
constexpr std::size_t kNonceBytes = 32;
constexpr std::size_t kProofBytes = SHA256_DIGEST_SIZE;

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  hmac_sha256_ctx context{};
  hmac_sha256_set_key(&context, key.size(), bytes_of(key));
  hmac_sha256_update(&context, message.size(), bytes_of(message));
  std::string digest(kProofBytes, '\0');
#if NETTLE_VERSION_MAJOR >= 4
  hmac_sha256_digest(&context, reinterpret_cast<std::uint8_t*>(digest.data()));
#else
  hmac_sha256_digest(&context, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
#endif
  return digest;
}

/// In a time that does not depend on where they differ.
bool is_same(std::string_view one, std::string_view other) {
  return one.size() == other.size() && memeql_sec(one.data(), other.data(), one.size()) != 0;
}

}  // namespace

std::string rendezvous_key(std::string_view secret, const std::vector<std::string>& in_common) {
  std::string message;
  for (const std::string& part : in_common) message += fmt::format("{}:{}", part.size(), part);
  return hmac_sha256(secret, message);
}

Handshake::Handshake(Descriptor socket, Side side, std::string key, std::chrono::seconds timeout)
    : socket_(std::move(socket)),
      side_(side),
      key_(std::move(key)),
      deadline_(Clock::now() + timeout),
      nonce_(random_bytes(kNonceBytes)) {
  if (side_ == Side::host) send(std::string(kGreeting) + nonce_);
}

Handshake::State Handshake::advance() {
  const State state = side_ == Side::host ? advance_host() : advance_guest();
  return state == State::under_way && (ended_ || Clock::now() > deadline_) ? State::broken : state;
}

Handshake::State Handshake::advance_host() {
  if (!receive(kNonceBytes + kProofBytes)) return State::under_way;
  const std::string nonce = received_.substr(0, kNonceBytes);
  const bool proven = is_same(received_.substr(kNonceBytes), proof_of(Side::guest, nonce));
  send(proven ? proof_of(Side::host, nonce) : std::string(kProofBytes, '\0'));
  return proven ? State::proven : State::other_key;
}

Handshake::State Handshake::advance_guest() {
  constexpr std::size_t kChallengeBytes = kGreeting.size() + kNonceBytes;
  const bool challenged = receive(kChallengeBytes);
  if (!kGreeting.starts_with(received_.substr(0, kGreeting.size()))) return State::broken;
  if (!challenged) return State::under_way;
  const std::string nonce = received_.substr(kGreeting.size(), kNonceBytes);
  if (!std::exchange(answered_, true)) send(nonce_ + proof_of(Side::guest, nonce));
  if (!receive(kChallengeBytes + kProofBytes)) return State::under_way;
  const bool proven = is_same(received_.substr(kChallengeBytes), proof_of(Side::host, nonce));
  return proven ? State::proven : State::other_key;
}

bool Handshake::receive(std::size_t bytes) {
  if (received_.size() >= bytes) return true;
  std::string piece(bytes - received_.size(), '\0');
  const ssize_t count = ::recv(socket_.get(), piece.data(), piece.size(), 0);
  if (count > 0) received_.append(piece, 0, static_cast<std::size_t>(count));
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) ended_ = true;
  return received_.size() == bytes;
}

// A new socket has room for all that a handshake sends.
void Handshake::send(std::string_view bytes) {
  if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
    ended_ = true;
  }
}

std::string Handshake::proof_of(Side side, std::string_view other_nonce) const {
  const bool hosts = side_ == Side::host;
  return hmac_sha256(key_, fmt::format("{}{}{}", side == Side::host ? "host" : "guest",
                                       hosts ? nonce_ : other_nonce, hosts ? other_nonce : nonce_));
}

void Handshake::watch(std::vector<pollfd>& watched) const {
  watched.push_back({.fd = socket_.get(), .events = POLLIN});
}

}  // namespace gpurun
