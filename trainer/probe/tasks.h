#pragma once

#include <optional>
#include <string>

#include "trainer/backend/backend.h"
#include "trainer/probe/messages.h"
#include "trainer/probe/parent_link.h"

// What the probe does for each request.
namespace gpurun::probe {

void list_devices(ParentLink& parent);
[[nodiscard]] Inventory take_inventory();
[[nodiscard]] Identity identify(const Identify& request);
void test_gpu(const TestGpu& request, ParentLink& parent);
void test_all_reduce(const TestAllReduce& request, ParentLink& parent);
[[noreturn]] void watch_gpus(const WatchGpus& request, ParentLink& parent);

/// Runs two kernels, and all passes of a matmul and a convolution, on a new back end.
/// Returns the first wrong number, as in "a matmul gave 13 where 12 is right".
[[nodiscard]] std::optional<std::string> run_self_test(Backend& backend, DType activations);
/// The same for both passes of attention.
[[nodiscard]] std::optional<std::string> run_attention_test(Backend& backend, DType activations);

}  // namespace gpurun::probe
