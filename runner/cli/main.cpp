#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <new>

#include "common/core/error.h"
#include "runner/cli/commands.h"
#include "runner/devices/cgroup.h"
#include "runner/launch/container_init.h"
#include "runner/supervise/exit_text.h"
#include "runner/supervise/stop_signals.h"

namespace {

using gpurun::Diagnosis;
using gpurun::Fault;

/// Where a standard stream is closed, the next file opened would take its place.
void open_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

void set_up_signals() {
  // A closed pipe, and a limit on the size of files, are errors of the write that meets them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Until a run has begun there is nothing to save.
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int number) { ::_exit(128 + number); });
  }
}

int complain(gpurun::Console& console, const std::vector<Diagnosis>& diagnoses) {
  for (const Diagnosis& diagnosis : diagnoses) console.complain(diagnosis);
  return gpurun::exit_code(diagnoses.front().fault);
}

/// A process that the kernel has killed could not say so itself.
int report_exit(gpurun::Console& console, const gpurun::MainProcessExit& child) {
  if (!child.out_of_memory) return child.exit_code;
  console.complain({.where = "gpurun",
                    .cause = gpurun::describe_exit(
                        {.out_of_memory = true, .memory_limit = gpurun::Cgroup().memory_limit()}),
                    .remedy = "give the container more memory, as with `docker run --memory`"});
  return child.exit_code;
}

}  // namespace

int main(int argc, char** argv) {
  open_standard_streams();
  set_up_signals();
  gpurun::Console console(STDERR_FILENO);
  try {
    if (const auto child = gpurun::serve_as_init()) return report_exit(console, *child);
    return gpurun::run_command_line({argv + (argc > 0 ? 1 : 0), argv + argc}, console);
  } catch (const gpurun::Stopped& stopped) {
    return 128 + stopped.signal;
  } catch (const gpurun::Error& error) {
    return complain(console, error.diagnoses());
  } catch (const std::bad_alloc&) {
    return complain(console, {{.fault = Fault::missing_resource,
                               .cause = "the host's memory ran out",
                               .remedy = "free some memory, or use less data or a smaller model"}});
  } catch (const std::filesystem::filesystem_error& error) {
    return complain(console, {{.fault = Fault::system, .cause = error.what()}});
  } catch (const std::exception& error) {
    return complain(console,
                    {{.cause = std::string("internal error: ") + error.what(),
                      .remedy = "this is a bug in gpurun; please report it with the job file"}});
  }
}
