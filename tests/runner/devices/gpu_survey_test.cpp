#include <gtest/gtest.h>

#include <map>

#include "runner/agent/gpu_handler.h"
#include "runner/devices/library_choice.h"
#include "runner/devices/library_search.h"
#include "runner/devices/probe_results.h"
#include "runner/devices/system_state.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

using Kind = ProbeFailure::Kind;
using Texts = std::vector<std::string>;
constexpr std::int64_t kGiB = std::int64_t{1} << 30;

/// Two GPUs on which everything has passed.
ProbeResults healthy() {
  ProbeResults seen{.built = {{.images = {{"machine code", 75, 13000}, {"PTX", 30, 8000}}}},
                    .driver = {{.path = "/lib/libcuda.so.1", .cuda = 13000}},
                    .inventory = {.status = 0, .driver = "580.1"},
                    .needed = {"cublas", "cudnn", "nccl"},
                    .libraries = {.copies = {{"cublas", "/13/blas", 13},
                                             {"cudnn", "/13/dnn", 13, 91900},
                                             {"nccl", "/13/nccl", 13, 22809}},
                                  .places = {"/13", "/12"}}};
  for (const int index : {0, 1}) {
    const std::string uuid = "GPU-" + std::to_string(index);
    seen.devices.push_back(
        {.ordinal = index, .uuid = uuid, .name = "H", .capability = 90, .total_bytes = 8 * kGiB});
    seen.inventory.cards.push_back({.uuid = uuid, .name = "H"});
    seen.tests.push_back({.device = seen.devices.back(),
                          .free_bytes = 7 * kGiB,
                          .cublas = {"/13/blas"},
                          .cudnn = {"/13/dnn"}});
  }
  return seen;
}

void fail_to_list(ProbeResults& seen, int status, Kind kind = Kind::refused) {
  seen.devices.clear();
  seen.tests.clear();
  seen.failure = {.kind = kind, .status = status, .cause = "so it says"};
}

void lose_driver(ProbeResults& seen,
                 const char* cause = "libcuda.so.1: cannot open shared object file") {
  fail_to_list(seen, 0);
  seen.driver.reset();
  seen.failure->cause = cause;
}

void show_first_only(ProbeResults& seen, const char* value) {
  seen.system.visible_devices = value;
  seen.devices.pop_back();
  seen.tests.pop_back();
}

std::vector<Notice> all_notices(const GpuSurvey& survey) {
  std::vector<Notice> all = survey.obstacles;
  for (const Notice& notice : survey.losses) all.push_back(notice);
  for (const Notice& notice : survey.notices) all.push_back(notice);
  for (const Gpu& gpu : survey.gpus) {
    if (gpu.obstacle) all.push_back(*gpu.obstacle);
  }
  for (const LibraryNotice& lack : survey.library_notices) all.push_back(lack.notice);
  return all;
}

/// One change to a healthy host, and the one notice that it must give.
struct Case {
  const char* cause;
  const char* message;
  const char* remedy;
  void (*change)(ProbeResults&);
};

void check(const std::vector<Case>& cases) {
  for (const Case& row : cases) {
    SCOPED_TRACE(row.message);
    ProbeResults seen = healthy();
    row.change(seen);
    const std::vector<Notice> notices = all_notices(diagnose_gpus(seen));
    ASSERT_EQ(notices.size(), 1U);
    EXPECT_EQ(notices[0].cause, row.cause);
    EXPECT_TRUE(contains(notices[0].message, row.message));
    EXPECT_TRUE(contains(notices[0].remedy, row.remedy));
  }
}

TEST(Causes, AHealthyHostHasNone) {
  const GpuSurvey survey = diagnose_gpus(healthy());
  EXPECT_TRUE(all_notices(survey).empty());
  EXPECT_EQ(survey.gpus.size(), 2U);
  EXPECT_EQ(survey.nccl, (GpuLibrary{"/13/nccl", "2.28.9"}));
}

TEST(Causes, OfTheHost) {
  check({
      {"built_without_cuda", "without nvcc and clang", "build gpurun again",
       [](ProbeResults& s) { s.built->images.clear(); }},
      {"no_driver", "no NVIDIA driver is installed", "if this machine has an NVIDIA GPU",
       [](ProbeResults& s) { lose_driver(s); }},
      {"no_driver", "card at PCI address 0000:01:00.0", "install NVIDIA's driver",
       [](ProbeResults& s) {
         lose_driver(s);
         s.system.pci_cards = {"0000:01:00.0"};
       }},
      {"no_driver", "/usr/lib/wsl/lib", "in Windows",
       [](ProbeResults& s) {
         lose_driver(s);
         s.system.wsl = true;
       }},
      {"no_driver", "libcuda.so.1 cannot be found", "--gpus all",
       [](ProbeResults& s) {
         lose_driver(s);
         s.system.kernel_module = true;
       }},
      {"no_driver", "this container has no NVIDIA driver", "--gpus all",
       [](ProbeResults& s) {
         lose_driver(s);
         s.system = {.wsl = true, .container_option = "`docker run --gpus all`"};
       }},
      {"no_driver", "file too short", "install",
       [](ProbeResults& s) { lose_driver(s, "/lib/libcuda.so.1: file too short"); }},
      {"no_driver", "/lib/libcuda.so.1 is the CUDA toolkit's stub", "LD_LIBRARY_PATH",
       [](ProbeResults& s) { fail_to_list(s, 34); }},
      {"driver_too_old", "no function cuMemHostAlloc", "367",
       [](ProbeResults& s) { lose_driver(s, "libcuda.so.1 has no function cuMemHostAlloc"); }},
      {"driver_mismatch", "so it says", "restart", [](ProbeResults& s) { fail_to_list(s, 803); }},
      {"driver_mismatch", "so it says", "compat", [](ProbeResults& s) { fail_to_list(s, 804); }},
      {"driver_mismatch", "NVML error 18", "restart",
       [](ProbeResults& s) {
         fail_to_list(s, 999);
         s.inventory = {.status = 18};
       }},
      {"device_fault", "so it says", "fabricmanager",
       [](ProbeResults& s) { fail_to_list(s, 802); }},
      {"device_fault", "so it says", "nvidia_uvm", [](ProbeResults& s) { fail_to_list(s, 999); }},
      {"device_fault", "list the GPUs", "restart",
       [](ProbeResults& s) { fail_to_list(s, 0, Kind::crashed); }},
      {"probe_timeout", "list the GPUs", "GPURUN_PROBE_TIMEOUT",
       [](ProbeResults& s) { fail_to_list(s, 0, Kind::timed_out); }},
      {"no_device", "finds no GPU", "nvidia-smi", [](ProbeResults& s) { fail_to_list(s, 100); }},
      {"no_device", "2 NVIDIA cards", "modprobe nvidia",
       [](ProbeResults& s) {
         fail_to_list(s, 100);
         s.system.pci_cards = {"a", "b"};
       }},
  });
}

TEST(Causes, OfCudaVisibleDevices) {
  check({
      {"hidden", "\"\" hides every GPU: GPU-0 (H) and GPU-1 (H)", "unset",
       [](ProbeResults& s) {
         fail_to_list(s, 100);
         s.system.visible_devices = "";
       }},
      {"no_device", "finds no GPU", "nvidia-smi",
       [](ProbeResults& s) {
         fail_to_list(s, 100);
         s.system.visible_devices = "0";
         s.inventory.cards.clear();
       }},
      {"hidden", "\"7\" names no GPU", "unset",
       [](ProbeResults& s) { show_first_only(s, "0,7,1"); }},
      {"hidden", "leaves out GPU-1", "unset", [](ProbeResults& s) { show_first_only(s, "0,,1"); }},
      {"gpus_left_out", "leaves out GPU-1 (H)", "",
       [](ProbeResults& s) { show_first_only(s, "0"); }},
      {"gpus_left_out", "\"2\" names no GPU", "",
       [](ProbeResults& s) { s.system.visible_devices = "0,1,2,3"; }},
  });
}

TEST(Causes, OfOneGpu) {
  check({
      {"unsupported_device", "GPU 1 (H) has compute capability 2.1", "newer card",
       [](ProbeResults& s) { s.tests[1].device.capability = 21; }},
      {"unsupported_device", "runs none of this build's code", "clang",
       [](ProbeResults& s) { s.tests[1].failure = {.status = 209}; }},
      {"built_without_cuda", "without clang", "install clang",
       [](ProbeResults& s) {
         s.built->images.pop_back();
         s.tests[1].device.capability = 61;
       }},
      {"driver_too_old", "(CUDA 12.2) is too old for GPU 0", "580 or newer, or build",
       [](ProbeResults& s) {
         s.built->images.pop_back();
         s.tests.pop_back();
         s.driver->cuda = 12020;
       }},
      {"driver_too_old", "cannot compile", "newer",
       [](ProbeResults& s) { s.tests[1].failure = {.status = 222}; }},
      {"device_busy",
       "1.0 GiB of 8.0 GiB free: train (process 8, user ada) holds 6.0 GiB and process 7",
       "nvidia-smi",
       [](ProbeResults& s) {
         s.tests[1].failure = {.status = 2};
         s.inventory.cards[1].used_bytes = 7 * kGiB;
         s.inventory.cards[1].holders = {{7, "", "", kGiB}, {8, "train", "ada", 6 * kGiB}};
         std::swap(s.inventory.cards[0], s.inventory.cards[1]);
       }},
      {"device_busy", "does not say who", "end it",
       [](ProbeResults& s) { s.tests[1].free_bytes = 1 << 20; }},
      {"device_busy", "one process at a time", "end it",
       [](ProbeResults& s) { s.tests[1].failure = {.status = 46}; }},
      {"device_busy", "closed to all computing", "-i GPU-1 -c DEFAULT",
       [](ProbeResults& s) { s.tests[1].device.compute_mode = 2; }},
      {"device_fault", "GPU 1 (H) failed", "nvidia_uvm",
       [](ProbeResults& s) { s.tests[1].failure = {.status = 999}; }},
      {"device_fault", "wrong numbers", "overclocking",
       [](ProbeResults& s) { s.tests[1].failure = {.kind = Kind::wrong}; }},
      {"device_fault", "failed its test", "Xid",
       [](ProbeResults& s) { s.tests[1].failure = {.kind = Kind::crashed}; }},
      {"probe_timeout", "GPU 1 (H) did not finish", "GPURUN_PROBE_TIMEOUT",
       [](ProbeResults& s) { s.tests[1].failure = {.kind = Kind::timed_out}; }},
  });
}

TEST(Causes, OfLibraries) {
  check({
      {"library_missing", "no libnccl.so.2 was found in /13 and /12",
       "pip install nvidia-nccl-cu13", [](ProbeResults& s) { s.libraries.copies.pop_back(); }},
      {"library_missing", "/13/nccl is for CUDA 12, but the other libraries are for CUDA 13",
       "cu13", [](ProbeResults& s) { s.libraries.copies.back().cuda = 12; }},
      {"library_missing", "/13/nccl is for CUDA 13, which needs driver 580", "nvidia-nccl-cu12",
       [](ProbeResults& s) { s.driver->cuda = 12020; }},
      {"library_missing", "/13/dnn needs compute capability 7.5, not 6.1", "cu12<9.11",
       [](ProbeResults& s) {
         s.needed = {"cudnn"};
         s.libraries.copies[1].cuda = 12;
         s.tests[1].device.capability = 61;
         s.tests[1].cudnn = {};
       }},
      {"library_missing", "supports compute capability 3.7", "nothing to install",
       [](ProbeResults& s) { s.tests[1].device.capability = 37; }},
      {"library_missing", "needs compute capability 7.5, not 5.2", "nccl-cu12<2.28",
       [](ProbeResults& s) { s.tests[1].device.capability = 52; }},
      {"driver_too_old", "(CUDA 11.4) is too old for NCCL", "525",
       [](ProbeResults& s) { s.driver->cuda = 11040; }},
      {"library_failed", "convolutions on GPUs 0 and 1: it failed its test: /13/dnn (aborted)",
       "damaged",
       [](ProbeResults& s) {
         s.libraries.copies[1].failure = {.cause = "aborted"};
         s.tests[0].cudnn = s.tests[1].cudnn = {};
       }},
      {"library_failed", "only 64.0 MiB was free, and process 7 holds", "end what else",
       [](ProbeResults& s) {
         s.tests[1].cublas = {};
         s.tests[1].failures = {{"/13/blas", {}}};
         s.tests[1].free_bytes = 64 << 20;
         s.inventory.cards[1].holders = {{7, "", "", 7 * kGiB}};
       }},
  });
}

TEST(LibraryChoice, TakesTheCudaThatServesEveryCard) {
  ProbeResults seen = healthy();
  seen.libraries.copies.push_back({"cublas", "/12/blas", 12});
  seen.libraries.copies.push_back({"cudnn", "/12/dnn", 12, 91002});
  seen.libraries.copies.push_back({"nccl", "/12/nccl", 12, 22705});
  EXPECT_EQ(diagnose_gpus(seen).nccl.path, "/13/nccl");
  seen.tests[1].device.capability = 61;
  EXPECT_EQ(diagnose_gpus(seen).nccl.path, "/12/nccl");
}

TEST(LibraryChoice, ACardThatTheHostsCudaLeavesWithNothingTakesAnother) {
  ProbeResults seen = healthy();
  seen.libraries.copies.push_back({"cublas", "/12/blas", 12});
  seen.tests[1].device.capability = 61;
  EXPECT_EQ(next_copy("cublas", seen.tests[0], seen)->path, "/13/blas");
  EXPECT_EQ(next_copy("cudnn", seen.tests[0], seen)->path, "/13/dnn");
  EXPECT_EQ(next_copy("cublas", seen.tests[1], seen)->path, "/12/blas");
  EXPECT_EQ(next_copy("cudnn", seen.tests[1], seen), nullptr);
  EXPECT_EQ(diagnose_gpus(seen).nccl.path, "");
}

Environment environment_of(std::map<std::string, std::string> variables) {
  return [variables = std::move(variables)](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  };
}

Texts folders_of(const LibrarySearch& search, const Sandbox& root) {
  Texts folders;
  for (const LibraryCopy& copy : search.copies) {
    folders.push_back(
        std::filesystem::path(copy.path).parent_path().lexically_relative(root.path()));
  }
  return folders;
}

TEST(LibrarySearch, LooksInEachUsualPlaceInOrderAndCountsAFileOnce) {
  const Sandbox root;
  const std::string top = root.path().string() + '/';
  const Texts places = {"own",
                        "cached",
                        "toolkit/lib64",
                        "conda/lib",
                        "usr/local/cuda-12.10/lib64",
                        "usr/local/cuda-12.9/lib64",
                        "conda/lib/python3.12/site-packages/nvidia/nccl/lib",
                        "venv/lib/python3.11/site-packages/nvidia/nccl/lib",
                        "home/.local/lib/python3.9/site-packages/nvidia/cu13/lib"};
  for (const std::string& place : places) root.write(place + "/libnccl.so.2", "");
  std::filesystem::create_directory_symlink("cuda-12.9", top + "usr/local/cuda");
  root.write("venv/bin/python3", "");
  root.write("etc/ld.so.cache", std::string("glibc") + '\0' + top + "cached/libnccl.so.2" + '\0');
  std::map<std::string, std::string> variables = {
      {"LD_LIBRARY_PATH", top + "absent::" + top + "own"},
      {"CUDA_HOME", top + "toolkit"},
      {"CONDA_PREFIX", top + "conda"},
      {"PATH", top + "venv/bin"},
      {"HOME", top + "home"}};
  EXPECT_EQ(folders_of(search_libraries({"nccl"}, environment_of(variables), top), root), places);

  variables[kLibraryPathVariable] = top + "cached";
  EXPECT_EQ(folders_of(search_libraries({"nccl"}, environment_of(variables), top), root),
            Texts{"cached"});
  variables[kLibraryPathVariable] = "";
  EXPECT_TRUE(search_libraries({"nccl"}, environment_of(variables), top).copies.empty());
}

TEST(SystemState, ComeFromTheKernelsFiles) {
  const Sandbox root;
  root.write("proc/sys/kernel/osrelease", "5.15.1-microsoft-standard-WSL2\n");
  for (const std::string function : {"0", "1"}) {
    const std::string device = "sys/bus/pci/devices/0000:3b:00." + function;
    root.write(device + "/vendor", "0x10de\n");
    root.write(device + "/class", function == "0" ? "0x030200\n" : "0x040300\n");
    root.write(device + "/local_cpulist", "2-4,9\n");
  }
  const SystemState around = read_system_state(environment_of({}), root.path());
  EXPECT_TRUE(around.wsl);
  EXPECT_EQ(around.pci_cards, Texts{"0000:3b:00.0"});
  const std::vector<int> allowed = {0, 3, 4, 5, 9};
  EXPECT_EQ(cpus_near("0000:3B:00.0", allowed, root.path()), (std::vector{3, 4, 9}));
  EXPECT_EQ(cpus_near("00000000:3B:00.0", allowed, root.path()), (std::vector{3, 4, 9}));
  EXPECT_TRUE(cpus_near("0000:3C:00.0", allowed, root.path()).empty());
}

TEST(SystemState, TellHowAContainerGetsGpus) {
  const Sandbox root;
  const auto option = [&] {
    return read_system_state(environment_of({}), root.path()).container_option;
  };
  EXPECT_EQ(option(), "");
  for (const auto& [mark, words] : {std::pair{".dockerenv", "--gpus all"},
                                    {"run/.containerenv", "--device nvidia.com/gpu=all"},
                                    {".singularity.d/runscript", "--nv"}}) {
    root.write(mark, "");
    EXPECT_NE(option().find(words), std::string::npos) << mark;
  }
}

TEST(GpuSample, NamesWhatHoldsTheClocksDown) {
  EXPECT_TRUE(sample_of({.clock_events = 0x1 | 0x2}).throttles.empty());
  EXPECT_EQ(sample_of({.clock_events = 0x4 | 0x20}).throttles, (Texts{"power cap", "heat"}));
  EXPECT_EQ(sample_of({.clock_events = 0x8 | 0x40}).throttles, Texts{"heat"});
  EXPECT_EQ(sample_of({.clock_events = 0x8}).throttles, Texts{"hardware slowdown"});
}

}  // namespace
}  // namespace gpurun
