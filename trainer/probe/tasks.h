#pragma once

#include "trainer/probe/messages.h"
#include "trainer/probe/parent.h"

// What the probe does for each request.
namespace gpurun::probe {

void list_devices(Parent& parent);
[[nodiscard]] Inventory take_inventory();
[[nodiscard]] Identity identify(const Identify& request);
void try_gpu(const Try& request, Parent& parent);
void join_sum(const Sum& request, Parent& parent);
[[noreturn]] void watch_gpus(const Watch& request, Parent& parent);

}  // namespace gpurun::probe
