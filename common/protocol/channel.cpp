#include "common/protocol/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/core/error.h"

namespace gpurun {
namespace {

constexpr std::size_t kReadBytes = std::size_t{64} * 1024;
// More than a socket holds, so one call gets all that a dead peer left; yet a peer that never
// pauses cannot keep its reader from other work.
constexpr int kReadsPerExchange = 16;

}  // namespace

Channel::Channel(Descriptor socket) : input_(std::move(socket)) { make_nonblocking(input_.get()); }

Channel::Channel(Descriptor input, Descriptor output)
    : input_(std::move(input)), output_(std::move(output)) {
  make_nonblocking(input_.get());
  make_nonblocking(output_.get());
}

void Channel::send(Frame frame) {
  backlog_ += queued_.emplace_back(frame_head(frame)).size() + frame.payload.size();
  if (!frame.payload.empty()) queued_.push_back(std::move(frame.payload));
  write_queued();
}

void Channel::write_queued() {
  while (!queued_.empty()) {
    const std::string_view rest = std::string_view(queued_.front()).substr(written_);
    const ssize_t count = output_ ? ::write(output(), rest.data(), rest.size())
                                  : ::send(output(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) {
      // The peer is gone, which `exchange` reports once its last words have been read.
      queued_.clear();
      written_ = backlog_ = 0;
      return;
    }
    written_ += static_cast<std::size_t>(count);
    backlog_ -= static_cast<std::size_t>(count);
    in_transit_ = in_transit_ || std::cmp_less(count, rest.size());
    if (written_ == queued_.front().size()) {
      queued_.pop_front();
      written_ = 0;
    }
  }
}

std::vector<Frame> Channel::exchange() {
  write_queued();
  std::array<char, kReadBytes> bytes;
  std::vector<Frame> frames;
  bool arrived = false;
  for (int reads = 0; !ended_ && reads < kReadsPerExchange; ++reads) {
    const ssize_t count = ::read(input_.get(), bytes.data(), bytes.size());
    if (count > 0) {
      arrived = true;
      reader_.feed({bytes.data(), static_cast<std::size_t>(count)});
      // At once, so that the reader's buffer stays in the cache.
      while (std::optional<Frame> frame = reader_.next()) frames.push_back(std::move(*frame));
    } else if (count < 0 && errno == EAGAIN) {
      break;
    } else {
      ended_ = count == 0 || errno != EINTR;
    }
  }
  in_transit_ = in_transit_ || (arrived && frames.empty());
  return frames;
}

void Channel::flush(std::chrono::milliseconds timeout) {
  for (write_queued(); !queued_.empty(); write_queued()) {
    pollfd room{.fd = output(), .events = POLLOUT};
    if (::poll(&room, 1, static_cast<int>(timeout.count())) == 0) return;
  }
}

void Channel::watch(std::vector<pollfd>& watched) const {
  if (!ended_) watched.push_back({.fd = input_.get(), .events = POLLIN});
  if (!queued_.empty()) watched.push_back({.fd = output(), .events = POLLOUT});
}

void make_nonblocking(int descriptor) {
  const int flags = ::fcntl(descriptor, F_GETFL);
  if (flags < 0 || ::fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) != 0) {
    throw_errno("", "set up a channel between processes");
  }
}

void wait_for(std::span<pollfd> watched, std::chrono::milliseconds timeout) {
  const auto limit = static_cast<int>(std::max<std::int64_t>(timeout.count(), 0));
  if (::poll(watched.data(), watched.size(), limit) < 0 && errno != EINTR) {
    throw_errno("", "wait for other processes");
  }
}

}  // namespace gpurun
