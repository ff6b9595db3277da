#include "tests/simulated_gpu/driver/context.h"

#include <unistd.h>

#include "tests/simulated_gpu/driver/devices.h"
#include "tests/simulated_gpu/driver/record.h"

namespace gpurun::simulated_driver {
namespace {

using Contexts = Handles<CUcontext, Context>;

CUcontext primary_context(const Card& card) {
  for (const auto& [handle, context] : the<Contexts>().all()) {
    if (&context->card == &card) return handle;
  }
  while (card.hangs) pause();
  if (card.asleep) fail(CUDA_ERROR_UNKNOWN);
  if (card.exclusive) fail(CUDA_ERROR_DEVICE_UNAVAILABLE);
  if (card.full) fail(CUDA_ERROR_OUT_OF_MEMORY);
  record_context(card);
  return the<Contexts>().add(std::make_shared<Context>(card));
}

}  // namespace

void Context::take(std::size_t bytes) {
  if (bytes > card.allocatable - used) fail(CUDA_ERROR_OUT_OF_MEMORY);
  used += bytes;
  presence.show(used);
}

void Context::give_back(std::size_t bytes) {
  used -= bytes;
  presence.show(used);
}

Context*& current_or_null() {
  thread_local Context* context = nullptr;
  return context;
}

Context& current() {
  Context* context = current_or_null();
  if (!context) refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  context->check();
  return *context;
}

Context* context_of(const Card& card) {
  for (const auto& [handle, context] : the<Contexts>().all()) {
    if (context->card.index == card.index) return context.get();
  }
  return nullptr;
}

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call("cuDevicePrimaryCtxRetain", [&] { out(context) = primary_context(card_of(device)); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call("cuCtxSetCurrent",
              [&] { current_or_null() = context ? the<Contexts>().at(context).get() : nullptr; });
}

}  // extern "C"
}  // namespace gpurun::simulated_driver
