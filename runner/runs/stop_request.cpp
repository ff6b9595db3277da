#include "runner/runs/stop_request.h"

#include <unistd.h>

#include "trainer/core/files.h"

namespace gpurun {
namespace {

constexpr const char* kFile = ".stop";

}  // namespace

void request_stop(const std::filesystem::path& folder) { write_atomically(folder / kFile, ""); }

bool take_stop_request(const std::filesystem::path& folder) {
  return ::unlink((folder / kFile).c_str()) == 0;
}

}  // namespace gpurun
