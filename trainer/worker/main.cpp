#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "common/protocol/agent_socket.h"
#include "trainer/predict/messages.h"
#include "trainer/worker/prediction_server.h"
#include "trainer/worker/worker.h"

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == gpurun::kPredictionMode) return gpurun::serve_predictions();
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
