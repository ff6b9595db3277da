#pragma once

#include <cudnn_graph.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

// The real cuDNN answers descriptor calls from a process of its own. In the caller's process it
// would open the stand-ins for the driver and cuBLASLt, which bear the names of the real ones.
namespace gpurun::simulated {

/// One call of the backend API. For `set` and `get` the elements follow, in both directions.
struct PlannerCall {
  enum class Kind { create, destroy, finalize, set, get, explain };

  Kind kind = Kind::create;
  cudnnBackendDescriptor_t descriptor = nullptr;  // An address in the planner.
  int name = 0;                                   // The attribute, descriptor type or status.
  cudnnBackendAttributeType_t type = CUDNN_TYPE_INT64;
  std::int64_t count = 0;  // Elements passed; in the answer to `get`, the elements there are.
  std::size_t bytes = 0;
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  char text[256] = {};  // The failed check, or the name of the status to explain.
};

/// Makes the call in the planner, which starts at the first one.
PlannerCall ask_planner(PlannerCall call, const void* elements = nullptr, void* answer = nullptr);

/// Sends or receives, as `transfer` does, all of `bytes`. False once the other side has gone.
template <typename Transfer, typename Byte>
bool transfer_all(Transfer transfer, int socket, Byte* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t moved = transfer(socket, data + done, bytes - done, MSG_NOSIGNAL);
    if (moved > 0) {
      done += moved;
    } else if (moved == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

inline bool send_all(int socket, const void* data, std::size_t bytes) {
  return transfer_all(send, socket, static_cast<const char*>(data), bytes);
}

inline bool receive_all(int socket, void* data, std::size_t bytes) {
  return transfer_all(recv, socket, static_cast<char*>(data), bytes);
}

}  // namespace gpurun::simulated
