#include "tests/simulated_gpu/cudnn/planner.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

namespace gpurun::simulated {
namespace {

/// A socket to a new planner, or -1. The planner ends when this process does.
int start_planner() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -1;
  const timeval deadline{.tv_sec = 120};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  // A library does not die of a signal to its caller's process group.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  // With this environment it finds neither the stand-ins nor a real GPU, but a driver of its own.
  std::string program = GPURUN_CUDNN_PLANNER;
  std::string no_devices = "CUDA_VISIBLE_DEVICES=";
  std::string driver = "LD_LIBRARY_PATH=" GPURUN_PLANNER_DRIVER;
  char* const arguments[] = {program.data(), nullptr};
  char* const environment[] = {no_devices.data(), driver.data(), nullptr};
  const int failure =
      posix_spawn(nullptr, program.c_str(), &files, &attributes, arguments, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (failure == 0) return ends[0];
  close(ends[0]);
  return -1;
}

}  // namespace

PlannerCall ask_planner(PlannerCall call, const void* elements, void* answer) {
  static const int socket = start_planner();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (send_all(socket, &call, sizeof call) && send_all(socket, elements, call.bytes) &&
      receive_all(socket, &call, sizeof call) && receive_all(socket, answer, call.bytes)) {
    return call;
  }
  // Had the real library crashed in this process, the process would have ended too.
  std::fputs("simulated cuDNN: the real cuDNN, in " GPURUN_CUDNN_PLANNER ", did not answer\n",
             stderr);
  std::abort();
}

}  // namespace gpurun::simulated
