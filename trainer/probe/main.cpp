#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "trainer/backend/cuda/api/driver.h"
#include "trainer/probe/tasks.h"

namespace gpurun::probe {
namespace {

void answer(const Frame& request, ParentLink& parent) {
  if (request.holds<ListDevices>()) list_devices(parent);
  if (request.holds<TakeInventory>()) parent.send(take_inventory());
  if (request.holds<Identify>()) parent.send(identify(decode<Identify>(request)));
  if (request.holds<TestGpu>()) test_gpu(decode<TestGpu>(request), parent);
  if (request.holds<TestAllReduce>()) test_all_reduce(decode<TestAllReduce>(request), parent);
  if (request.holds<WatchGpus>()) watch_gpus(decode<WatchGpus>(request), parent);
}

[[noreturn]] void serve() {
  ParentLink parent{Descriptor(STDIN_FILENO)};
  try {
    answer(parent.receive(), parent);
  } catch (const cuda::DriverError& error) {
    parent.fail({.status = error.status(), .cause = error.diagnoses().front().cause});
  } catch (const Error& error) {
    parent.fail({.cause = error.diagnoses().front().cause});
  } catch (const std::exception& error) {
    parent.fail({.cause = error.what()});
  }
  ::_exit(EXIT_SUCCESS);  // The libraries' exit handlers are slow, and can hang.
}

}  // namespace
}  // namespace gpurun::probe

int main() {
  struct stat input {};
  if (::fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    std::fputs("gpurun-probe is for gpurun's own use; to test the GPUs, run: gpurun doctor\n",
               stderr);
    return gpurun::exit_code(gpurun::Fault::invalid_job);
  }
  // A library that aborts is a finding, not a crash to keep in the user's folder.
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  gpurun::probe::serve();
}
