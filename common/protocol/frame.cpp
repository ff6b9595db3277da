#include "common/protocol/frame.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "common/core/error.h"

namespace gpurun {
namespace {

constexpr std::string_view kMagic = "GPRN";
constexpr std::size_t kHeaderBytes = 24;

static_assert(std::endian::native == std::endian::little);

template <typename Number>
void append(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

template <typename Number>
Number take(std::string_view& bytes) {
  Number number = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&number), sizeof(number)));
  return number;
}

}  // namespace

std::string frame_head(const Frame& frame) {
  ensure(frame.kind.size() <= std::numeric_limits<std::uint16_t>::max() &&
             frame.body.size() <= std::numeric_limits<std::uint32_t>::max(),
         "bulk data travels as a frame's payload");
  std::string head(kMagic);
  append(head, kProtocolVersion);
  append(head, static_cast<std::uint16_t>(frame.kind.size()));
  append(head, static_cast<std::uint32_t>(frame.rank));
  append(head, static_cast<std::uint32_t>(frame.body.size()));
  append(head, static_cast<std::uint64_t>(frame.payload.size()));
  return head + frame.kind + frame.body;
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_ += bytes;
}

std::optional<Frame> FrameReader::next() {
  if (in_preamble_) {
    const std::size_t start = buffer_.find(kMagic);
    in_preamble_ = start == std::string::npos;
    // The end of the buffer may be the start of a frame.
    consumed_ = in_preamble_ ? buffer_.size() - std::min(buffer_.size(), kMagic.size()) : start;
    if (in_preamble_) return std::nullopt;
  }
  std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (!kMagic.starts_with(rest.substr(0, kMagic.size()))) {
    throw Error({.fault = Fault::system,
                 .cause = fmt::format("expected a message from gpurun, but got \"{}\"",
                                      rest.substr(0, 80))});
  }
  if (rest.size() < kHeaderBytes) return std::nullopt;
  rest.remove_prefix(kMagic.size());
  if (const auto peer = take<std::uint16_t>(rest); peer != kProtocolVersion) {
    throw Error(
        {.fault = Fault::missing_resource,
         .cause = fmt::format("one of gpurun's programs speaks protocol version {}, another {}",
                              peer, kProtocolVersion),
         .remedy = "install gpurun and gpurun-trainer from the same release, on every host"});
  }
  const std::size_t kind_bytes = take<std::uint16_t>(rest);
  const auto rank = take<std::int32_t>(rest);
  const std::size_t body_bytes = take<std::uint32_t>(rest);
  const auto payload_bytes = take<std::uint64_t>(rest);
  const std::size_t text_bytes = kind_bytes + body_bytes;
  if (rest.size() < text_bytes || rest.size() - text_bytes < payload_bytes) return std::nullopt;

  consumed_ += kHeaderBytes + text_bytes + payload_bytes;
  return Frame{.kind = std::string(rest.substr(0, kind_bytes)),
               .rank = rank,
               .body = std::string(rest.substr(kind_bytes, body_bytes)),
               .payload = std::string(rest.substr(text_bytes, payload_bytes))};
}

}  // namespace gpurun
