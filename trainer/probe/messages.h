#pragma once

#include <strings.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/fields.h"
#include "trainer/backend/cuda/device.h"

// What `gpurun-probe` is asked, over the socket that is its standard input, and what it answers.
// A process takes one request. It reports each stage as it passes, so that its parent knows what
// to blame if it hangs or dies. The runner reads these too, so nothing here needs a library.
namespace gpurun::probe {

/// Answered with KernelImages, DriverOpened and DeviceList.
struct ListDevices {
  static constexpr std::string_view kKind = "list";
};

/// A `cuda::KernelImage` without its bytes.
struct Image {
  std::string description;
  int least_capability = 0;
  int least_driver = 0;
};
GPURUN_FIELDS(Image, description, least_capability, least_driver);

struct KernelImages {
  static constexpr std::string_view kKind = "built";
  std::vector<Image> images;
};
GPURUN_FIELDS(KernelImages, images);

struct DriverOpened {
  static constexpr std::string_view kKind = "driver_opened";
  std::string path;
  int cuda = 0;  ///< As `cuda::driver_version` gives it; 0 if the driver does not.
};
GPURUN_FIELDS(DriverOpened, path, cuda);

struct DeviceList {
  static constexpr std::string_view kKind = "listed";
  std::vector<cuda::DeviceInfo> devices;
};
GPURUN_FIELDS(DeviceList, devices);

/// Asks what NVML knows. Answered with Inventory.
struct TakeInventory {
  static constexpr std::string_view kKind = "take_inventory";
};

/// A process that has memory on a GPU.
struct GpuProcess {
  int pid = 0;
  std::string program;  ///< Empty, as is `user`, for a process that cannot be seen from here.
  std::string user;
  std::optional<std::int64_t> bytes;
};
GPURUN_FIELDS(GpuProcess, pid, program, user, bytes);

/// A card, or in place of one that has MIG instances each of those.
struct Card {
  std::string uuid;
  std::string name;
  std::optional<std::int64_t> used_bytes;
  std::vector<GpuProcess> holders;
  std::string bus_id;            ///< Empty for an instance.
  bool lacks_instances = false;  ///< It is in MIG mode with none, and so cannot compute.

  /// Whether it is the GPU of that `cuda::DeviceInfo::uuid`, which an old driver gives as a bus id.
  [[nodiscard]] bool goes_by(const std::string& id) const {
    return id == uuid || (!bus_id.empty() && ::strcasecmp(id.c_str(), bus_id.c_str()) == 0);
  }
};
GPURUN_FIELDS(Card, uuid, name, used_bytes, holders, bus_id, lacks_instances);

struct Inventory {
  static constexpr std::string_view kKind = "inventory";
  std::optional<int> status;  ///< Of NVML's start; empty without NVML.
  std::string driver;
  std::vector<Card> cards;  ///< Whatever `CUDA_VISIBLE_DEVICES` says.
};
GPURUN_FIELDS(Inventory, status, driver, cards);

/// Asks to load a copy of "cudnn" or "nccl", without a GPU. Answered with Identity.
struct Identify {
  static constexpr std::string_view kKind = "identify";
  std::string library;
  std::string path;
};
GPURUN_FIELDS(Identify, library, path);

struct Identity {
  static constexpr std::string_view kKind = "identity";
  int version = 0;  ///< 91900 for 9.19.0; 0 if unknown.
  int cuda = 0;     ///< The major version that it was built for; 0 if unknown.
};
GPURUN_FIELDS(Identity, version, cuda);

/// Asks to compute on a GPU. Answered with one TestPassed for the project's kernels, then one for
/// each library that has a path.
struct TestGpu {
  static constexpr std::string_view kKind = "try";
  std::string uuid;
  std::string cublas;
  std::string cudnn;
  /// Whether to try these beside fp32, if the GPU has them.
  bool tf32 = true;
  bool bf16 = true;
  bool attention = false;  ///< cuDNN has to compile its kernels for that.
};
GPURUN_FIELDS(TestGpu, uuid, cublas, cudnn, tf32, bf16, attention);

struct TestPassed {
  static constexpr std::string_view kKind = "passed";
  std::string kernels;  ///< The image that was loaded.
  int version = 0;      ///< Of the stage's library.
  std::int64_t free_bytes = 0;
};
GPURUN_FIELDS(TestPassed, kernels, version, free_bytes);

/// Asks to be one rank of a sum by NCCL. Answered with TestPassed.
struct TestAllReduce {
  static constexpr std::string_view kKind = "sum";
  std::string uuid;
  std::string nccl;
  int rank = 0;
  int size = 1;
};
GPURUN_FIELDS(TestAllReduce, uuid, nccl, rank, size);

/// One rank's part of a collective. Once the parent has every rank's, it sends them all, in order,
/// to each rank.
struct CollectivePart {
  static constexpr std::string_view kKind = "share";
  std::string bytes;
};
inline void describe(Fields fields, CollectivePart& share) { fields.payload(share.bytes); }

/// Answered with Readings, every second until the parent hangs up.
struct WatchGpus {
  static constexpr std::string_view kKind = "watch";
  std::vector<std::string> uuids;
  /// Also who is on each GPU; and more often at first, so that a short use is not missed.
  bool holders = false;
};
GPURUN_FIELDS(WatchGpus, uuids, holders);

struct Reading {
  std::string uuid;
  std::optional<int> use;
  std::optional<std::int64_t> used_bytes;
  std::optional<int> temperature;
  std::int64_t clock_events = 0;  ///< NVML's mask of reasons.
  std::vector<GpuProcess> holders;
};
GPURUN_FIELDS(Reading, uuid, use, used_bytes, temperature, clock_events, holders);

struct Readings {
  static constexpr std::string_view kKind = "readings";
  std::vector<Reading> readings;
};
GPURUN_FIELDS(Readings, readings);

/// Takes the place of the next answer, and is the last.
struct ProbeError {
  static constexpr std::string_view kKind = "refused";
  int status = 0;      ///< The driver's, if it was the driver that refused.
  bool wrong = false;  ///< Nothing refused, but the numbers are wrong.
  std::string cause;
};
GPURUN_FIELDS(ProbeError, status, wrong, cause);

}  // namespace gpurun::probe

namespace gpurun::cuda {

GPURUN_FIELDS(DeviceInfo, ordinal, uuid, name, bus_id, capability, multiprocessors, clock_khz,
              compute_mode, total_bytes);

}  // namespace gpurun::cuda
