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

/// Answered with Built, DriverOpened and Listed.
struct List {
  static constexpr std::string_view kKind = "list";
};

/// A `cuda::KernelImage` without its bytes.
struct Image {
  std::string description;
  int least_capability = 0;
  int least_driver = 0;
};

struct Built {
  static constexpr std::string_view kKind = "built";
  std::vector<Image> images;
};

struct DriverOpened {
  static constexpr std::string_view kKind = "driver_opened";
  std::string path;
  int cuda = 0;  ///< As `cuda::driver_version` gives it; 0 if the driver does not.
};

struct Listed {
  static constexpr std::string_view kKind = "listed";
  std::vector<cuda::DeviceInfo> devices;
};

/// Asks what NVML knows. Answered with Inventory.
struct TakeInventory {
  static constexpr std::string_view kKind = "take_inventory";
};

/// A process that has memory on a GPU.
struct Holder {
  int pid = 0;
  std::string program;  ///< Empty, as is `user`, for a process that cannot be seen from here.
  std::string user;
  std::optional<std::int64_t> bytes;
};

/// A card, or in place of one that has MIG instances each of those.
struct Card {
  std::string uuid;
  std::string name;
  std::optional<std::int64_t> used_bytes;
  std::vector<Holder> holders;
  std::string bus_id;            ///< Empty for an instance.
  bool lacks_instances = false;  ///< It is in MIG mode with none, and so cannot compute.

  /// Whether it is the GPU of that `cuda::DeviceInfo::uuid`, which an old driver gives as a bus id.
  [[nodiscard]] bool goes_by(const std::string& id) const {
    return id == uuid || (!bus_id.empty() && ::strcasecmp(id.c_str(), bus_id.c_str()) == 0);
  }
};

struct Inventory {
  static constexpr std::string_view kKind = "inventory";
  std::optional<int> status;  ///< Of NVML's start; empty without NVML.
  std::string driver;
  std::vector<Card> cards;  ///< Whatever `CUDA_VISIBLE_DEVICES` says.
};

/// Asks to load a copy of "cudnn" or "nccl", without a GPU. Answered with Identity.
struct Identify {
  static constexpr std::string_view kKind = "identify";
  std::string library;
  std::string path;
};

struct Identity {
  static constexpr std::string_view kKind = "identity";
  int version = 0;  ///< 91900 for 9.19.0; 0 if unknown.
  int cuda = 0;     ///< The major version that it was built for; 0 if unknown.
};

/// Asks to compute on a GPU. Answered with one Passed for the project's kernels, then one for each
/// library that has a path.
struct Try {
  static constexpr std::string_view kKind = "try";
  std::string uuid;
  std::string cublas;
  std::string cudnn;
  /// Whether to try these beside fp32, if the GPU has them.
  bool tf32 = true;
  bool bf16 = true;
};

struct Passed {
  static constexpr std::string_view kKind = "passed";
  std::string kernels;  ///< The image that was loaded.
  int version = 0;      ///< Of the stage's library.
  std::int64_t free_bytes = 0;
};

/// Asks to be one rank of a sum by NCCL. Answered with Passed.
struct Sum {
  static constexpr std::string_view kKind = "sum";
  std::string uuid;
  std::string nccl;
  int rank = 0;
  int size = 1;
};

/// One rank's part of a collective. Once the parent has every rank's, it sends them all, in order,
/// to each rank.
struct Share {
  static constexpr std::string_view kKind = "share";
  std::string bytes;
};

/// Answered with Readings, every second until the parent hangs up.
struct Watch {
  static constexpr std::string_view kKind = "watch";
  std::vector<std::string> uuids;
  /// Also who is on each GPU; and more often at first, so that a short use is not missed.
  bool holders = false;
};

struct Reading {
  std::string uuid;
  std::optional<int> use;
  std::optional<std::int64_t> used_bytes;
  std::optional<int> temperature;
  std::int64_t clock_events = 0;  ///< NVML's mask of reasons.
  std::vector<Holder> holders;
};

struct Readings {
  static constexpr std::string_view kKind = "readings";
  std::vector<Reading> readings;
};

/// Takes the place of the next answer, and is the last.
struct Refused {
  static constexpr std::string_view kKind = "refused";
  int status = 0;      ///< The driver's, if it was the driver that refused.
  bool wrong = false;  ///< Nothing refused, but the numbers are wrong.
  std::string cause;
};

inline void describe(Fields fields, Image& image) {
  fields("description", image.description);
  fields("least_capability", image.least_capability);
  fields("least_driver", image.least_driver);
}

inline void describe(Fields fields, Built& built) { fields("images", built.images); }

inline void describe(Fields fields, DriverOpened& driver) {
  fields("path", driver.path);
  fields("cuda", driver.cuda);
}

inline void describe(Fields fields, Listed& listed) { fields("devices", listed.devices); }

inline void describe(Fields fields, Holder& holder) {
  fields("pid", holder.pid);
  fields("program", holder.program);
  fields("user", holder.user);
  fields("bytes", holder.bytes);
}

inline void describe(Fields fields, Card& card) {
  fields("uuid", card.uuid);
  fields("name", card.name);
  fields("used_bytes", card.used_bytes);
  fields("holders", card.holders);
  fields("bus_id", card.bus_id);
  fields("lacks_instances", card.lacks_instances);
}

inline void describe(Fields fields, Inventory& inventory) {
  fields("status", inventory.status);
  fields("driver", inventory.driver);
  fields("cards", inventory.cards);
}

inline void describe(Fields fields, Identify& request) {
  fields("library", request.library);
  fields("path", request.path);
}

inline void describe(Fields fields, Identity& identity) {
  fields("version", identity.version);
  fields("cuda", identity.cuda);
}

inline void describe(Fields fields, Try& request) {
  fields("uuid", request.uuid);
  fields("cublas", request.cublas);
  fields("cudnn", request.cudnn);
  fields("tf32", request.tf32);
  fields("bf16", request.bf16);
}

inline void describe(Fields fields, Passed& passed) {
  fields("kernels", passed.kernels);
  fields("version", passed.version);
  fields("free_bytes", passed.free_bytes);
}

inline void describe(Fields fields, Sum& request) {
  fields("uuid", request.uuid);
  fields("nccl", request.nccl);
  fields("rank", request.rank);
  fields("size", request.size);
}

inline void describe(Fields fields, Share& share) { fields.payload(share.bytes); }

inline void describe(Fields fields, Watch& request) {
  fields("uuids", request.uuids);
  fields("holders", request.holders);
}

inline void describe(Fields fields, Reading& reading) {
  fields("uuid", reading.uuid);
  fields("use", reading.use);
  fields("used_bytes", reading.used_bytes);
  fields("temperature", reading.temperature);
  fields("clock_events", reading.clock_events);
  fields("holders", reading.holders);
}

inline void describe(Fields fields, Readings& readings) { fields("readings", readings.readings); }

inline void describe(Fields fields, Refused& refused) {
  fields("status", refused.status);
  fields("wrong", refused.wrong);
  fields("cause", refused.cause);
}

}  // namespace gpurun::probe

namespace gpurun::cuda {

inline void describe(Fields fields, DeviceInfo& device) {
  fields("ordinal", device.ordinal);
  fields("uuid", device.uuid);
  fields("name", device.name);
  fields("bus_id", device.bus_id);
  fields("capability", device.capability);
  fields("multiprocessors", device.multiprocessors);
  fields("compute_mode", device.compute_mode);
  fields("total_bytes", device.total_bytes);
}

}  // namespace gpurun::cuda
