#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "trainer/protocol/unix_socket.h"
#include "trainer/worker/worker.h"

int main() {
  const char* socket = std::getenv(gpurun::kAgentSocketVariable);
  if (socket == nullptr) {
    std::fputs("gpurun-trainer is started by gpurun. To train, run: gpurun JOB\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return gpurun::run_worker(socket);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
