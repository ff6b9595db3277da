#include "runner/supervise/rendezvous/connector.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

#include "common/core/error.h"
#include "common/core/subnet.h"
#include "runner/supervise/rendezvous/tcp.h"

namespace gpurun {
namespace {

// Silent callers cannot use up the descriptors. The oldest gives way, and a node calls again.
constexpr std::size_t kMostHandshakes = 256;

}  // namespace

void RendezvousConnector::seek() {
  if (hosts_ || !handshakes_.empty()) return;
  const std::optional<std::uint32_t> address = tcp::resolve(options_.host);
  hosts_ = try_to_host(address);
  if (hosts_) return;
  if (Descriptor socket = address ? tcp::connect_to(*address, options_.port) : Descriptor()) {
    obstacle_ = "what answers there is no gpurun launch of this release, or has ended";
    greet(std::move(socket), Handshake::Side::guest);
  } else {
    obstacle_ = address ? std::strerror(errno) : "the name has no IPv4 address";
  }
}

bool RendezvousConnector::try_to_host(std::optional<std::uint32_t> address) {
  if (options_.node ? options_.node != 0
                    : !options_.may_host || !address || !tcp::is_own(*address)) {
    return false;
  }
  // A host's own name often stands for a loopback address, although others reach it by that name.
  const bool inside = address && tcp::is_loopback(*address) &&
                      (options_.host == "localhost" || parse_address(options_.host));
  reservation_ = PortReservation::exactly(options_.port);
  if (reservation_) listener_ = tcp::listen_on(inside ? *address : 0, options_.port);
  if (listener_) return true;
  const int error = reservation_ ? errno : EADDRINUSE;
  const char* cause = reservation_ ? std::strerror(error) : "another gpurun on this host has it";
  reservation_.reset();
  // Without a rank, the port may be another node's on this very host.
  if (!options_.node && error == EADDRINUSE) return false;
  throw Error(
      {.fault = Fault::missing_resource,
       .where = "node 0",
       .cause = fmt::format("cannot listen on port {}: {}", options_.port, cause),
       .remedy = "give all nodes another --master-port, or another port in --rdzv-endpoint"});
}

void RendezvousConnector::greet(Descriptor socket, Handshake::Side side) {
  tcp::allow_silence(socket, options_.silence);
  if (handshakes_.size() == kMostHandshakes) handshakes_.pop_front();
  handshakes_.emplace_back(std::move(socket), side, options_.key, options_.read_timeout);
}

std::vector<Descriptor> RendezvousConnector::arrivals() {
  std::vector<Descriptor> proven;
  for (auto handshake = handshakes_.begin(); handshake != handshakes_.end();) {
    const Handshake::State state = handshake->advance();
    if (state == Handshake::State::proven) proven.push_back(handshake->release());
    if (state == Handshake::State::other_key) ++strangers_;
    handshake = state == Handshake::State::under_way ? ++handshake : handshakes_.erase(handshake);
  }
  if (!hosts_ && strangers_ > 0) {
    throw Error(
        {Fault::invalid_job, options_.place(),
         "node 0 there belongs to another job: it has another --rdzv-id or secret, or without an "
         "id "
         "another script or other arguments",
         "give each job a port of its own. If the nodes are one job, give them the same --rdzv-id, "
         "and the same GPURUN_RDZV_SECRET"});
  }
  // A few at a time, so that each can answer before it has to give way.
  for (std::size_t taken = 0; listener_ && taken < kMostHandshakes / 8; ++taken) {
    Descriptor socket = tcp::accept_from(listener_);
    if (!socket) break;
    greet(std::move(socket), Handshake::Side::host);
  }
  return proven;
}

void RendezvousConnector::close() {
  listener_.close();
  handshakes_.clear();
  if (!options_.hands_port_on) reservation_.reset();
}

void RendezvousConnector::watch(std::vector<pollfd>& watched) const {
  if (listener_) watched.push_back({.fd = listener_.get(), .events = POLLIN});
  for (const Handshake& handshake : handshakes_) handshake.watch(watched);
}

}  // namespace gpurun
