#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpurun {

/// Rises with every change to a message that an older peer would misread.
inline constexpr std::uint16_t kProtocolVersion = 10;

/// The rank of a frame that concerns no one worker.
inline constexpr int kNoRank = -1;

/// One message on its way. An agent relays it by `kind` and `rank`, without reading the rest.
struct Frame {
  std::string kind;
  int rank = kNoRank;   ///< The worker that it comes from or goes to.
  std::string body;     ///< JSON text.
  std::string payload;  ///< Bulk bytes, such as weights.

  template <typename Message>
  [[nodiscard]] bool holds() const {
    return kind == Message::kKind;
  }
  bool operator==(const Frame&) const = default;
};

/// All of the frame that comes before its payload. In little-endian: "GPRN", the version (2
/// bytes), the kind's size (2), the rank (4), the body's size (4), the payload's size (8); then
/// the kind and the body.
[[nodiscard]] std::string frame_head(const Frame& frame);

/// Cuts a stream of bytes, arriving in pieces of any size, into frames.
class FrameReader {
 public:
  /// Passes over whatever comes before the first frame, such as the words of a login script.
  void skip_preamble() { in_preamble_ = true; }
  void feed(std::string_view bytes);
  /// The next whole frame. Throws if the stream is not this version of the protocol.
  [[nodiscard]] std::optional<Frame> next();

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
  bool in_preamble_ = false;
};

}  // namespace gpurun
