#include "trainer/worker/held_signal.h"

#include <atomic>
#include <csignal>

namespace gpurun {
namespace {

constexpr std::chrono::seconds kHold{1};

// A signal handler can reach nothing but a global.
std::atomic<int> held = 0;

}  // namespace

HeldSignal::HeldSignal() {
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, [](int number) { held = number; });
}

void HeldSignal::deliver_if_overdue() {
  const int signal = held;
  if (signal == 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (!noticed_) noticed_ = now;
  if (now - *noticed_ < kHold) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace gpurun
