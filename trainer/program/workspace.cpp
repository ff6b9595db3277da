#include "trainer/program/workspace.h"
namespace gpurun {
std::int64_t cpu_workspace_bytes(const Program&, int) { return 0; }
}  // namespace gpurun
