#include "runner/runs/stop_request.h"

#include <unistd.h>

#include "common/core/files.h"

namespace gpurun {
namespace {

constexpr const char* kStopFile = ".stop";

}  // namespace

void request_stop(const std::filesystem::path& folder) { write_atomically(folder / kStopFile, ""); }

bool take_stop_request(const std::filesystem::path& folder) {
  return ::unlink((folder / kStopFile).c_str()) == 0;
}

}  // namespace gpurun
