#include "runner/agent/gpu_surveyor.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "runner/devices/faults.h"
#include "runner/devices/library_choice.h"
#include "runner/devices/system_state.h"
#include "runner/devices/topology.h"
#include "runner/devices/versions.h"

namespace gpurun {
namespace {

/// NVML only adds detail, so it is not waited for long once all else is known.
constexpr Seconds kNvmlTimeout{3};

/// A probe that a library made exit has no failure of its own.
ProbeFailure failure_of(const ProbeProcess& process) {
  return process.failure().value_or(ProbeFailure{.kind = ProbeFailure::Kind::crashed,
                                                 .cause = "the test ended without an answer"});
}

}  // namespace

GpuSurveyor::GpuSurveyor(SurveyRequest request, GpuLease& lease)
    : request_(std::move(request)),
      lease_(lease),
      probes_(request_.environment),
      lister_(probes_.start(encode(probe::ListDevices{}))),
      nvml_(probes_.start(encode(probe::TakeInventory{}))) {
  seen_.system = read_system_state(probes_.environment());
  seen_.needed = {"cublas"};
  if (request_.convolutions) seen_.needed.emplace_back("cudnn");
  if (request_.collectives) seen_.needed.emplace_back("nccl");
}

bool GpuSurveyor::advance() {
  for (Frame& frame : nvml_.answers()) seen_.inventory = decode<probe::Inventory>(std::move(frame));
  const bool listed = list();
  if (!identify() || !listed) return false;
  if (!attempts_) {
    // Where there is a choice, it is NVML that knows which GPUs have the most room.
    if (request_.take.most > 0 && request_.take.most < std::ssize(seen_.devices)) {
      nvml_.allow(kNvmlTimeout);
      if (!nvml_.over()) return false;
    }
    begin_tests();
  }

  bool trying = false;
  for (std::size_t i = 0; i < attempts_->size(); ++i) {
    Attempt& attempt = (*attempts_)[i];
    if (attempt.process != nullptr) follow(attempt, seen_.tests[i]);
    trying = trying || attempt.process != nullptr;
  }
  if (trying) return false;
  nvml_.allow(kNvmlTimeout);
  return nvml_.over();
}

bool GpuSurveyor::list() {
  for (Frame& frame : lister_.answers()) {
    if (frame.holds<probe::KernelImages>()) {
      seen_.built = decode<probe::KernelImages>(std::move(frame));
      if (seen_.built->images.empty()) probes_.stop();
    } else if (frame.holds<probe::DriverOpened>()) {
      seen_.driver = decode<probe::DriverOpened>(std::move(frame));
      // The driver takes a second or so to start, in which the libraries can be looked at.
      if (seen_.driver->cuda >= 12000 && !seen_.built->images.empty()) search();
    } else {
      seen_.devices = decode<probe::DeviceList>(std::move(frame)).devices;
      lister_.stop();
    }
  }
  if (!lister_.over()) return false;
  if (seen_.devices.empty()) {
    seen_.failure = lister_.failure();
    for (ProbeProcess* identifier : identifiers_) {
      if (identifier != nullptr) identifier->stop();
    }
  }
  return true;
}

void GpuSurveyor::search() {
  seen_.libraries = search_libraries(seen_.needed, probes_.environment());
  for (const LibraryCopy& copy : seen_.libraries.copies) {
    identifiers_.push_back(copy.cuda != 0
                               ? nullptr
                               : &probes_.start(encode(probe::Identify{copy.library, copy.path})));
  }
}

bool GpuSurveyor::identify() {
  for (std::size_t i = 0; i < identifiers_.size(); ++i) {
    ProbeProcess*& process = identifiers_[i];
    if (process == nullptr) continue;
    LibraryCopy& copy = seen_.libraries.copies[i];
    if (std::vector<Frame> answers = process->answers(); !answers.empty()) {
      const auto identity = decode<probe::Identity>(std::move(answers.front()));
      copy.cuda = identity.cuda;
      copy.version = identity.version;
      process->stop();
    }
    if (process->over()) copy.failure = std::exchange(process, nullptr)->failure();
  }
  return std::ranges::count(identifiers_, nullptr) == std::ssize(identifiers_);
}

void GpuSurveyor::begin_tests() {
  attempts_.emplace();
  if (diagnose_driver(seen_)) return;
  const std::vector<int> allowed = allowed_cpus();
  for (const cuda::DeviceInfo& device : seen_.devices) {
    const auto names_it = [&](const std::string& entry) {
      return names_gpu(entry, device.ordinal, device.uuid);
    };
    if (!request_.only.empty() && std::ranges::none_of(request_.only, names_it)) continue;
    seen_.tests.push_back({.device = device, .cpus = cpus_near(device.bus_id, allowed)});
  }
  take_lease();
  // The choice of libraries depends on all the GPUs, so none starts before all are known.
  for (GpuTest& test : seen_.tests) {
    const bool can_work = !diagnose_untested_gpu(test.device, seen_);
    attempts_->push_back(can_work && test.held ? begin_attempt(test) : Attempt{});
    if (!can_work || test.held) continue;
    // A test's context would take memory from the run that has the GPU.
    test.free_bytes = test.device.total_bytes - kGpuContextBytes;
    test.cublas = next_library("cublas", test);
    test.cudnn = next_library("cudnn", test);
  }
}

void GpuSurveyor::take_lease() {
  const auto room_on = [&](const GpuTest* test) -> std::int64_t {
    if (diagnose_untested_gpu(test->device, seen_)) return -1;
    // In whole GiB, so that cards that are alike keep their order.
    return (test->device.total_bytes - used_bytes_of(test->device.uuid, seen_).value_or(0)) >> 30;
  };
  const auto place_in_list = [&](const GpuTest* test) {
    return std::ranges::find_if(request_.only, [&](const std::string& entry) {
      return names_gpu(entry, test->device.ordinal, test->device.uuid);
    });
  };
  std::vector<GpuTest*> order;
  order.reserve(seen_.tests.size());
  for (GpuTest& test : seen_.tests) order.push_back(&test);
  std::ranges::stable_sort(order, std::greater<>(), room_on);
  std::ranges::stable_sort(order, {}, place_in_list);

  std::vector<std::string> uuids;
  uuids.reserve(order.size());
  for (const GpuTest* test : order) uuids.push_back(test->device.uuid);
  if (const auto [least, most] = request_.take; most > 0) {
    lease_.take(request_.lessee, uuids, {std::min(least, std::ssize(uuids)), most});
  }
  const std::vector<Tenancy> tenancies = lease_.look(request_.lessee, uuids);
  for (std::size_t i = 0; i < order.size(); ++i) {
    order[i]->held = lease_.holds(uuids[i]);
    order[i]->tenants = describe_tenancy(tenancies[i]);
  }
}

GpuLibrary GpuSurveyor::next_library(const char* library, const GpuTest& test) const {
  const LibraryCopy* copy = next_copy(library, test, seen_);
  if (copy == nullptr) return {};
  return {.path = copy->path, .version = format_library_version(copy->version)};
}

GpuSurveyor::Attempt GpuSurveyor::begin_attempt(GpuTest& test) {
  const probe::TestGpu request{test.device.uuid,
                               next_library("cublas", test).path,
                               next_library("cudnn", test).path,
                               request_.tf32,
                               request_.bf16,
                               request_.attention};
  test.cublas = test.cudnn = {};
  return {.process = &probes_.start(encode(request)), .request = request};
}

void GpuSurveyor::follow(Attempt& attempt, GpuTest& test) {
  // The stages after the first, which is the project's own kernels.
  std::vector<std::pair<std::string, GpuLibrary*>> libraries = {
      {attempt.request.cublas, &test.cublas}, {attempt.request.cudnn, &test.cudnn}};
  std::erase_if(libraries, [](const auto& library) { return library.first.empty(); });

  for (Frame& frame : attempt.process->answers()) {
    const auto passed = decode<probe::TestPassed>(std::move(frame));
    test.kernels = passed.kernels;
    test.free_bytes = passed.free_bytes;
    if (attempt.passed > 0) {
      const auto& [path, library] = libraries.at(attempt.passed - 1);
      *library = {.path = path, .version = format_library_version(passed.version)};
    }
    ++attempt.passed;
  }
  if (!attempt.process->over()) return;

  const ProbeFailure failure = failure_of(*std::exchange(attempt.process, nullptr));
  if (attempt.passed == 0) {
    test.failure = failure;
  } else if (attempt.passed <= libraries.size()) {
    // Even with no copy left, a new probe has to show that the GPU survived this one.
    test.failures.push_back({.path = libraries[attempt.passed - 1].first, .failure = failure});
    attempt = begin_attempt(test);
  }
}

}  // namespace gpurun
