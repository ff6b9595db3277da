// Serves calls to the real cuDNN on its standard input, a socket, until that closes.
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "tests/simulated_gpu/cudnn/planner.h"

namespace {

using gpurun::simulated::PlannerCall;

cudnnStatus_t make(PlannerCall& call, void* elements) {
  const auto attribute = static_cast<cudnnBackendAttributeName_t>(call.name);
  switch (call.kind) {
    case PlannerCall::Kind::create:
      return cudnnBackendCreateDescriptor(static_cast<cudnnBackendDescriptorType_t>(call.name),
                                          &call.descriptor);
    case PlannerCall::Kind::destroy:
      return cudnnBackendDestroyDescriptor(call.descriptor);
    case PlannerCall::Kind::finalize:
      return cudnnBackendFinalize(call.descriptor);
    case PlannerCall::Kind::set:
      return cudnnBackendSetAttribute(call.descriptor, attribute, call.type, call.count, elements);
    case PlannerCall::Kind::get:
      return cudnnBackendGetAttribute(call.descriptor, attribute, call.type, call.count,
                                      &call.count, elements);
    case PlannerCall::Kind::explain:
      std::snprintf(call.text, sizeof call.text, "%s",
                    cudnnGetErrorString(static_cast<cudnnStatus_t>(call.name)));
      return CUDNN_STATUS_SUCCESS;
  }
  return CUDNN_STATUS_INTERNAL_ERROR;
}

}  // namespace

int main() {
  using gpurun::simulated::receive_all;
  using gpurun::simulated::send_all;
  PlannerCall call;
  while (receive_all(STDIN_FILENO, &call, sizeof call)) {
    std::vector<char> elements(call.bytes);
    if (!receive_all(STDIN_FILENO, elements.data(), call.bytes)) break;
    call.status = make(call, elements.empty() ? nullptr : elements.data());
    if (call.status != CUDNN_STATUS_SUCCESS) cudnnGetLastErrorString(call.text, sizeof call.text);
    if (call.kind != PlannerCall::Kind::get) call.bytes = 0;
    if (!send_all(STDIN_FILENO, &call, sizeof call)) break;
    if (!send_all(STDIN_FILENO, elements.data(), call.bytes)) break;
  }
  _exit(0);  // Nobody gains from waiting for cuDNN's destructors.
}
