#pragma once

#include <poll.h>

#include <chrono>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/descriptor.h"

namespace gpurun {

/// The key that a job's nodes share, from their secret and all else that they have in common.
[[nodiscard]] std::string rendezvous_key(std::string_view secret,
                                         const std::vector<std::string>& in_common);

/// The start of a connection, in which each end proves that it has the key, without giving it away:
///
///     host:   a greeting and a nonce
///     guest:  a nonce, and the HMAC-SHA256 of "guest" and both nonces
///     host:   the same for "host", or zeros if the guest's was wrong
///
/// So a guest says nothing to another kind of server, and a stranger gets nothing that depends on
/// the key from the host. Only these few bytes are read, and nothing waits.
class Handshake {
 public:
  enum class Side { host, guest };
  enum class State {
    under_way,
    proven,
    other_key,  ///< The other end is a gpurun launch, of another job.
    broken      ///< It has gone, is too slow, or speaks another protocol.
  };

  /// `socket` must not block.
  Handshake(Descriptor socket, Side side, std::string key, std::chrono::seconds timeout);

  State advance();
  void watch(std::vector<pollfd>& watched) const;
  /// Once it is proven.
  [[nodiscard]] Descriptor release() { return std::move(socket_); }

 private:
  State advance_host();
  State advance_guest();
  /// Whether that many bytes have come in all.
  bool receive(std::size_t bytes);
  void send(std::string_view bytes);
  [[nodiscard]] std::string proof_of(Side side, std::string_view other_nonce) const;

  Descriptor socket_;
  Side side_;
  std::string key_;
  std::chrono::steady_clock::time_point deadline_;
  std::string nonce_;
  std::string received_;
  bool answered_ = false;  ///< The guest has sent its proof.
  bool ended_ = false;
};

}  // namespace gpurun
