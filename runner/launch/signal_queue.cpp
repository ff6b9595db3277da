#include "runner/launch/signal_queue.h"

#include <fcntl.h>

#include <atomic>
#include <cerrno>

#include "common/core/error.h"

namespace gpurun {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> queue_writer = -1;

void enqueue(int signal) {
  const int interrupted_errno = errno;
  const auto byte = static_cast<unsigned char>(signal);
  // A full pipe wakes the loop all the same.
  [[maybe_unused]] const ssize_t written = ::write(queue_writer, &byte, 1);
  errno = interrupted_errno;
}

}  // namespace

SignalQueue::SignalQueue(const std::vector<int>& signals) : pipe_(make_pipe(O_NONBLOCK)) {
  ensure(queue_writer.exchange(pipe_.writer.get()) < 0, "a process has one signal queue");
  struct sigaction action {};
  action.sa_handler = enqueue;
  action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
  sigset_t wanted;
  ::sigemptyset(&wanted);
  for (const int signal : signals) {
    struct sigaction before {};
    ::sigaction(signal, &action, &before);
    replaced_.emplace_back(signal, before);
    ::sigaddset(&wanted, signal);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
}

SignalQueue::~SignalQueue() {
  for (const auto& [signal, before] : replaced_) ::sigaction(signal, &before, nullptr);
  queue_writer = -1;
}

void SignalQueue::watch(std::vector<pollfd>& watched) const {
  watched.push_back({.fd = pipe_.reader.get(), .events = POLLIN});
}

std::vector<int> SignalQueue::take() const {
  std::vector<int> signals;
  unsigned char byte = 0;
  while (::read(pipe_.reader.get(), &byte, 1) == 1) signals.push_back(byte);
  return signals;
}

void SignalQueue::raise_with_default_action(int signal) {
  struct sigaction plain {};
  plain.sa_handler = SIG_DFL;
  struct sigaction queued {};
  ::sigaction(signal, &plain, &queued);
  std::raise(signal);
  ::sigaction(signal, &queued, nullptr);
}

bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace gpurun
