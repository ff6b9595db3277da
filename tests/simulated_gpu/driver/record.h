#pragma once

#include "tests/simulated_gpu/host/host.h"

namespace gpurun::simulated_driver {

/// Notes that this process has made a context on the card.
void record_context(const simulated::Card& card);

/// Brings PID.json in the folder of `--record` up to date. Every call ends with this, so the record
/// of a process that is killed is whole too.
void save_record();

}  // namespace gpurun::simulated_driver
