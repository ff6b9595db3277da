#pragma once

#include <memory>

#include "common/core/descriptor.h"
#include "trainer/comm/communicator.h"

namespace gpurun {

/// Joins the processes of one host that were given the same `memory`, an empty file without a name.
/// It opens no socket. A wait for a rank that has ended throws an Error of `Fault::peer_lost`.
[[nodiscard]] std::unique_ptr<Communicator> make_local_communicator(Descriptor memory, int rank,
                                                                    int size);

}  // namespace gpurun
