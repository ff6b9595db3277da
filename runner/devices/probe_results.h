#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runner/devices/gpu_survey.h"
#include "trainer/probe/messages.h"

// What the probe's processes saw, before any of it is put into words.
namespace gpurun {

/// Why a probe did not give its next answer.
struct ProbeFailure {
  enum class Kind { refused, wrong, crashed, timed_out, not_installed };
  Kind kind = Kind::refused;
  int status = 0;     ///< The driver's, if it refused.
  std::string cause;  ///< A clause with the figures, such as "it gave no answer within 30 s".
};

/// A file that may be one of NVIDIA's libraries.
struct LibraryCopy {
  std::string library;  ///< "cublas", "cudnn" or "nccl".
  std::string path;
  int cuda = 0;                         ///< The major version that it was built for; 0 if unknown.
  int version = 0;                      ///< 91900 for 9.19.0; 0 if unknown.
  std::optional<ProbeFailure> failure;  ///< It could not even be loaded.
};

struct LibrarySearch {
  std::vector<LibraryCopy> copies;  ///< In the order of preference.
  std::vector<std::string> places;  ///< Where it looked, in words.
  bool confined = false;            ///< By `GPURUN_CUDA_LIBRARY_PATH`.
};

/// What came of computing on one GPU; or, if it is not `held`, what is expected of it.
struct GpuTest {
  struct Failure {
    std::string path;  ///< The library's.
    ProbeFailure failure;
  };

  cuda::DeviceInfo device;
  std::vector<int> cpus;
  bool held = true;                     ///< As in `Gpu`.
  std::string tenants;                  ///< Likewise.
  std::optional<ProbeFailure> failure;  ///< With the project's own kernels.
  std::string kernels;
  std::int64_t free_bytes = 0;
  GpuLibrary cublas;
  GpuLibrary cudnn;
  std::vector<Failure> failures;
};

/// What the system shows of GPUs without a driver's help.
struct SystemState {
  std::optional<std::string> visible_devices;  ///< `CUDA_VISIBLE_DEVICES`
  std::vector<std::string> pci_cards;          ///< The bus ids of NVIDIA's GPUs.
  bool kernel_module = false;                  ///< NVIDIA's is loaded.
  bool wsl = false;
  /// How the container around this process is given GPUs, in words; empty outside one.
  std::string container_option;
  std::optional<std::int64_t> shared_memory_bytes;  ///< Free in /dev/shm.
};

struct ProbeResults {
  SystemState system;
  std::optional<probe::KernelImages> built;
  std::optional<probe::DriverOpened> driver;
  std::optional<ProbeFailure> failure;  ///< Before the GPUs were listed.
  std::vector<cuda::DeviceInfo> devices;
  probe::Inventory inventory;
  std::vector<std::string> needed;  ///< The libraries that matter to the job.
  LibrarySearch libraries;
  std::vector<GpuTest> tests;  ///< One for each GPU that was asked for.
};

/// Gives everything that went wrong its cause and remedy. It looks at nothing but its argument.
[[nodiscard]] GpuSurvey diagnose_gpus(const ProbeResults& probed);

}  // namespace gpurun
