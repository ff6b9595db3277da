#include "tests/simulated_gpu/driver/call.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "tests/simulated_gpu/driver/record.h"

namespace gpurun::simulated_driver {
namespace {

thread_local std::string_view activity;
std::atomic<bool> initialised;
std::atomic<bool> forked;

void print_broken_rule(std::string_view name, std::string_view rule) {
  const std::string line =
      "simulated GPU: broken rule: " + std::string(name) + ": " + std::string(rule) + "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace

void refuse(CUresult status, std::string_view rule) {
  simulated::report_broken_rule(activity, rule);
  fail(status);
}

std::string hex(std::uintptr_t address) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "0x%" PRIxPTR, address);
  return text.data();
}

Activity::Activity(std::string_view name) : outer_(std::exchange(activity, name)) {}
Activity::~Activity() { activity = outer_; }

void mark_initialised() {
  if (!initialised.exchange(true)) pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_initialised() { return initialised && !forked; }

CUresult call(std::string_view name, const std::function<void()>& body) {
  // Before the lock, which a thread that a fork left behind may hold.
  if (forked || (!initialised && name != "cuInit")) {
    print_broken_rule(name, forked ? "the process was forked after cuInit"
                                   : "cuInit has not succeeded in this process");
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  const std::scoped_lock lock(the<Lock>());
  const Activity named(name);
  CUresult status = CUDA_SUCCESS;
  try {
    body();
  } catch (const Refusal& refusal) {
    status = refusal.status;
  }
  save_record();
  return status;
}

std::uintptr_t fresh_handle() {
  static std::uintptr_t last = 0x1000;  // Above the handles of the default streams.
  return last += 16;
}

}  // namespace gpurun::simulated_driver

void gpurun::simulated::report_broken_rule(std::string_view call, std::string_view rule) {
  simulated_driver::print_broken_rule(call, rule);
  const std::scoped_lock lock(simulated_driver::the<simulated_driver::Lock>());
  tally("broken_rules");
  simulated_driver::save_record();
}
