#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/notice.h"

namespace gpurun {

/// A copy of cuBLASLt, cuDNN or NCCL that has passed the probe.
struct GpuLibrary {
  /// For `CudaOptions`, as it is: a worker needs nothing else to load it. Empty to do without
  /// the library.
  std::string path;
  std::string version;  ///< "9.19.0"; may be empty.

  bool operator==(const GpuLibrary&) const = default;
};

/// Whether the text is, or begins, the UUID of a MIG instance: a part of a card that counts as a
/// GPU.
[[nodiscard]] inline bool names_instance(std::string_view text) { return text.starts_with("MIG-"); }
/// Whether it is, or begins, the UUID of a card or of an instance.
[[nodiscard]] inline bool is_gpu_uuid(std::string_view text) {
  return text.starts_with("GPU-") || names_instance(text);
}

/// What a process takes on a GPU beside its own allocations.
inline constexpr std::int64_t kGpuContextBytes = std::int64_t{512} << 20;

/// One GPU. If the run holds its lease, a process has tried to compute on it. Any other is left
/// alone, and is described as if it were idle and sound.
struct Gpu {
  int index = 0;     ///< Within `CUDA_VISIBLE_DEVICES`. Notices call it "GPU 2 (NAME)".
  std::string uuid;  ///< For `CudaOptions`.
  std::string name;
  std::string bus_id;  ///< "0000:3B:00.0"
  int capability = 0;  ///< 86 for compute capability 8.6.
  int multiprocessors = 0;
  int clock_khz = 0;  ///< The highest.
  std::int64_t total_bytes = 0;
  /// What a worker can allocate: measured with a context and the libraries' handles in place.
  std::int64_t free_bytes = 0;
  std::vector<int> cpus;  ///< Those near it, within the affinity mask. Empty if unknown.
  std::string kernels;    ///< The image that it loaded, such as "CUDA 13.0 machine code".
  GpuLibrary cublas;
  GpuLibrary cudnn;
  /// Who else has memory on it: "python (process 4242, user ada) holds 11 GiB". Empty if nobody.
  std::string holders;
  /// Why it cannot be used. If so, only the members down to `total_bytes` mean anything.
  std::optional<Notice> obstacle;
  /// What names it in a `CUDA_VISIBLE_DEVICES` that replaces the inherited one; empty if nothing.
  std::string mask_entry;
  bool held = false;   ///< This run has leased and tested it.
  bool spare = false;  ///< It is not held, since the run has all that it wants.
  /// The obstacle is another program or run, and goes when that ends.
  bool busy = false;
  std::string tenants;  ///< As `describe_tenancy` gives them; empty if the run could have it.
  std::optional<std::int64_t> used_bytes;  ///< By NVML, before the test.
  bool miscomputes = false;  ///< The obstacle is a wrong result, after which no test is believed.

  [[nodiscard]] bool usable() const { return !obstacle; }
  /// Makes one that is `busy` or `spare` look as it will when its turn has come.
  void assume_idle() {
    spare = false;
    if (!std::exchange(busy, false)) return;
    obstacle.reset();
    free_bytes = total_bytes - kGpuContextBytes;
  }
  /// One that `CUDA_VISIBLE_DEVICES` takes. The oldest drivers know none.
  [[nodiscard]] bool has_uuid() const { return is_gpu_uuid(uuid); }
  bool operator==(const Gpu&) const = default;
};

/// A step down for want of a library: `library_missing`, `library_failed` or, where the driver
/// runs no release of it, `driver_too_old`.
struct LibraryNotice {
  std::string library;             ///< "cublas", "cudnn" or "nccl".
  std::vector<std::string> uuids;  ///< The usable GPUs that it concerns; at least one.
  Notice notice;

  bool operator==(const LibraryNotice&) const = default;
};

/// What a host's GPUs can do. If no GPU is usable, `obstacles` or the GPUs' own say why, unless
/// the request named only GPUs that are not there.
struct GpuSurvey {
  std::string driver;   ///< "580.65.06"; empty if NVML cannot say.
  int driver_cuda = 0;  ///< The newest CUDA that it runs, such as 12020; 0 without a driver.
  /// What rules out every GPU at once, such as `no_driver`. If there is any, `gpus` is empty.
  std::vector<Notice> obstacles;
  /// What the user should know although nothing failed, such as which GPUs a valid
  /// `CUDA_VISIBLE_DEVICES` leaves out (cause `gpus_left_out`). These are no steps down.
  std::vector<Notice> notices;
  /// GPUs that are lost beside those listed, as when an invalid entry cuts `CUDA_VISIBLE_DEVICES`
  /// short (cause `hidden`). These are steps down.
  std::vector<Notice> losses;
  int visible = 0;  ///< How many GPUs the driver lists, asked for or not.
  /// Those that the request asked for, by ascending index.
  std::vector<Gpu> gpus;
  /// One copy that every usable GPU can load. Whether it adds up is for the workers to check.
  GpuLibrary nccl;
  /// Only of libraries that the request needs. NCCL's matter only if the plan has several GPUs.
  std::vector<LibraryNotice> library_notices;
  /// If the links were to be tested: why each of NCCL's ways failed, up to the first that works.
  std::vector<std::string> link_failures;
  /// Whether the `mask_entry`s are numbers that hold under `CUDA_DEVICE_ORDER=PCI_BUS_ID`.
  bool in_bus_order = false;

  bool operator==(const GpuSurvey&) const = default;
};

/// "GPU 2 (NAME)"
[[nodiscard]] inline std::string gpu_label(int index, const std::string& name) {
  return "GPU " + std::to_string(index) + " (" + name + ")";
}
[[nodiscard]] inline std::string label_of(const Gpu& gpu) { return gpu_label(gpu.index, gpu.name); }

/// The obstacle of a GPU that has `tenants`.
[[nodiscard]] inline Notice describe_leased(const Gpu& gpu) {
  return {"device_busy", label_of(gpu) + " is " + gpu.tenants,
          "`gpurun status --gpus` shows who has the GPUs, and who waits"};
}

/// Whether an entry of `resources.gpus` names the GPU: its index, or a prefix of its UUID that
/// starts with "GPU-" or "MIG-".
[[nodiscard]] inline bool names_gpu(const std::string& entry, int index, const std::string& uuid) {
  return entry == std::to_string(index) || (is_gpu_uuid(entry) && uuid.starts_with(entry));
}

/// What NVML says of one GPU at one moment. A figure that the card does not give is empty.
struct GpuSample {
  std::string uuid;
  std::optional<int> use;                  ///< The percentage of the time in which a kernel ran.
  std::optional<std::int64_t> used_bytes;  ///< By all processes.
  std::optional<int> temperature;          ///< In degrees Celsius.
  /// Why its clocks are held down: "power cap", "heat", "power brake" or "hardware slowdown".
  /// Empty if they are not; being idle does not count.
  std::vector<std::string> throttles;
  /// Where it was asked for: what the run's own processes hold, if any of them is on the GPU,
  std::optional<std::int64_t> own_bytes;
  /// and whether there are processes on it, and all are known to be others.
  bool strangers = false;

  bool operator==(const GpuSample&) const = default;
};

}  // namespace gpurun
