#include "trainer/worker/supervisor_link.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/version.h"
#include "common/protocol/agent_socket.h"
#include "trainer/comm/communicator.h"
#include "trainer/worker/log.h"

namespace gpurun {
namespace {

// The agent ends a worker whose supervisor is silent, so this only guards against a hung agent.
constexpr std::chrono::minutes kAgentTimeout{10};
constexpr std::chrono::seconds kLogEvery{5};

[[noreturn]] void give_up() {
  throw Error({.fault = Fault::peer_lost, .cause = "the supervisor does not answer"});
}

}  // namespace

SupervisorLink::SupervisorLink(const std::filesystem::path& socket, int rank)
    : rank_(rank), channel_(connect_to(socket)), wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) throw_errno("", "create an event descriptor");
  ensure(::pthread_getcpuclockid(::pthread_self(), &training_clock_) == 0, "a thread has a clock");
  channel_.send(encode(Hello{.pid = ::getpid(), .version = std::string(version())}, rank_));
  thread_ = std::thread([this] {
    try {
      talk();
    } catch (const std::exception& error) {
      // The training thread may be waiting in a collective, and nobody is left to use its result.
      log_error(error.what());
      std::_Exit(EXIT_FAILURE);
    }
  });
}

SupervisorLink::~SupervisorLink() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake();
  thread_.join();
}

Frame SupervisorLink::await_answer() {
  std::unique_lock lock(mutex_);
  heard_.wait_for(lock, kAgentTimeout, [&] { return answer_.has_value(); });
  std::optional<Frame> answer = std::exchange(answer_, std::nullopt);
  if (!answer) give_up();
  return std::move(*answer);
}

Assignment SupervisorLink::await_assignment() { return decode<Assign>(await_answer()).assignment; }

void SupervisorLink::count_collectives_of(std::shared_ptr<const Communicator> communicator) {
  const std::scoped_lock lock(mutex_);
  communicator_ = std::move(communicator);
}

void SupervisorLink::send(Frame frame) {
  frame.rank = rank_;
  {
    const std::scoped_lock lock(mutex_);
    frames_.push_back(std::move(frame));
  }
  wake();
}

void SupervisorLink::reach(Stage stage) {
  send(encode(StageReached{stage}));
  flush();
}

std::future<void> SupervisorLink::start_flush() {
  std::unique_lock lock(mutex_);
  std::future<void> done = flushes_.emplace_back().get_future();
  lock.unlock();
  wake();
  return done;
}

void SupervisorLink::flush() { start_flush().wait_for(kAgentTimeout); }

void SupervisorLink::ready() {
  log_info("training starts");
  const std::scoped_lock lock(mutex_);
  ready_ = true;
  wake();
}

// This and `measured` leave their news for the next heartbeat: waking three processes for each step
// or epoch of a small model would take the cores from training.
void SupervisorLink::progress(const Progress& progress) {
  if (!std::exchange(stepped_, true)) send(encode(StageReached{Stage::training}));
  if (rank_ != 0) return;
  const std::scoped_lock lock(mutex_);
  progress_ = progress;
}

void SupervisorLink::measured(const MetricsRecord& measurement) {
  if (rank_ != 0) return;
  const std::scoped_lock lock(mutex_);
  measurements_.push_back(measurement);
}

void SupervisorLink::save(SavedFile file, std::string piece) {
  // So this process holds two pieces at most: one is filled while the other is sent.
  if (piece_sent_.valid()) piece_sent_.wait_for(kAgentTimeout);
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return pieces_in_flight_ < kMostPiecesInFlight; };
  if (!heard_.wait_for(lock, kAgentTimeout, has_room)) give_up();
  ++pieces_in_flight_;
  frames_.push_back(encode(SavePiece{file, std::move(piece)}, rank_));
  lock.unlock();
  piece_sent_ = start_flush();
}

void SupervisorLink::await_saving() {
  std::unique_lock lock(mutex_);
  if (!heard_.wait_for(lock, kAgentTimeout, [&] { return pieces_in_flight_ == 0; })) give_up();
}

void SupervisorLink::saved(CheckpointEnd end) { send(encode(Saved{std::move(end)})); }

void SupervisorLink::fetch(const std::string& tensor, std::int64_t first, std::span<float> values) {
  send(encode(Fetch{tensor, first, std::ssize(values)}));
  const std::string floats = decode<Fetched>(await_answer()).floats;
  ensure(floats.size() == values.size_bytes(), "a worker gets the values that it asks for");
  std::memcpy(values.data(), floats.data(), floats.size());
}

void SupervisorLink::fell_back(const Notice& notice) {
  log_info(notice.message);
  send(encode(FellBack{notice}));
}

void SupervisorLink::wake() const { ::eventfd_write(wake_.get(), 1); }

void SupervisorLink::talk() {
  using Clock = std::chrono::steady_clock;
  auto next_heartbeat = Clock::now();
  while (true) {
    std::vector<pollfd> watched = {{.fd = wake_.get(), .events = POLLIN}};
    channel_.watch(watched);
    wait_for(watched, std::chrono::ceil<std::chrono::milliseconds>(next_heartbeat - Clock::now()));
    eventfd_t wakes = 0;
    if (::eventfd_read(wake_.get(), &wakes) == 0 || Clock::now() >= next_heartbeat) {
      next_heartbeat = Clock::now() + kHeartbeatInterval;
      if (send_reports()) break;
    }
    for (Frame& frame : channel_.exchange()) take(std::move(frame));
    if (!stop_) held_signal_.deliver_if_overdue();
    if (channel_.ended()) {
      throw Error({.fault = Fault::peer_lost, .cause = "gpurun's agent is gone"});
    }
  }
  channel_.flush(kAgentTimeout);
}

void SupervisorLink::take(Frame frame) {
  if (frame.holds<Stop>()) {
    log_info("asked to stop");
    stop_ = true;
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (frame.holds<PiecesTaken>()) {
    pieces_in_flight_ -= decode<PiecesTaken>(std::move(frame)).count;
  } else {
    ensure(frame.holds<Assign>() || frame.holds<Fetched>(),
           "a worker knows every message that it is sent");
    answer_ = std::move(frame);
  }
  heard_.notify_one();
}

bool SupervisorLink::send_reports() {
  // The lock is held only to take the news, since every step wants it.
  std::unique_lock lock(mutex_);
  const std::optional<Progress> progress = std::exchange(progress_, std::nullopt);
  std::vector<MetricsRecord> measurements = std::exchange(measurements_, {});
  std::vector<Frame> frames = std::exchange(frames_, {});
  std::vector<std::promise<void>> flushes = std::exchange(flushes_, {});
  const std::int64_t collectives = communicator_ ? communicator_->collectives_entered() : 0;
  const bool ready = std::exchange(ready_, false);
  const bool closing = closing_;
  lock.unlock();

  channel_.send(encode(Heartbeat{.collectives = collectives,
                                 .cpu_nanoseconds = cpu_time(training_clock_).count(),
                                 .waits = waits_for_peers()},
                       rank_));
  if (ready) channel_.send(encode(Ready{}, rank_));
  if (progress) {
    channel_.send(encode(Progressed{*progress}, rank_));
    if (const auto now = std::chrono::steady_clock::now(); now - logged_ >= kLogEvery) {
      logged_ = now;
      log_info(fmt::format("step {}, epoch {}, loss {:.6g}, learning rate {:.3g}", progress->step,
                           progress->epoch, progress->loss, progress->learning_rate));
    }
  }
  if (!measurements.empty()) channel_.send(encode(Measured{std::move(measurements)}, rank_));
  for (Frame& frame : frames) channel_.send(std::move(frame));
  if (!flushes.empty()) channel_.flush(kAgentTimeout);
  for (std::promise<void>& flushed : flushes) flushed.set_value();
  return closing;
}

}  // namespace gpurun
