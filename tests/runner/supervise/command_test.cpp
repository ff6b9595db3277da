#include <gtest/gtest.h>

#include <array>

#include "runner/agent/port_reservation.h"
#include "runner/launch/pipe.h"
#include "runner/report/command_output.h"
#include "runner/report/gpu_usage.h"
#include "runner/supervise/command_workers.h"
#include "runner/supervise/framework_errors.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

TEST(FrameworkErrors, AreFoundInTheLibrariesOwnWords) {
  const std::pair<std::string, std::string> cases[] = {
      {"ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
       "library_missing"},
      {"Could not load dynamic library 'libcudart.so.11.0'; dlerror: ...", "library_missing"},
      {"RuntimeError: CUDA error: no kernel image is available for execution on the device",
       "no_kernel_image"},
      {"RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling "
       "`cublasCreate(handle)`",
       "cublas_not_initialized"},
      {"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "out_of_memory"},
      {"ResourceExhaustedError: OOM when allocating tensor with shape[8,8]", "out_of_memory"},
      {"ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient "
       "shared memory (shm).",
       "small_shared_memory"},
      {"RuntimeError: unable to write to file </torch_18_16_0>: No space left on device (28)",
       "small_shared_memory"},
      {"RuntimeError: CUDA error: invalid device ordinal", "invalid_device"},
      {"ValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!", "needs_gpu"},
      {"AssertionError: Torch not compiled with CUDA enabled", "built_without_cuda"},
      {"Error: cannot allocate vector of size 7.5 Gb", "host_out_of_memory"},
      {"RuntimeError: [pair.cc:534] Connection closed by peer [127.0.0.1]:4242", "peer_lost"},
      // An early warning does not hide the true cause.
      {"Could not load dynamic library 'libnvinfer.so.7'\nOOM when allocating", "out_of_memory"},
      {"ImportError: libGL.so.1: cannot open shared object file\nlibcudnn is fine", ""},
      {"URLError: <urlopen error [Errno 104] Connection reset by peer>", ""},
      {"ZeroDivisionError: division by zero", ""},
  };
  for (const auto& [text, kind] : cases) {
    const FrameworkError* known = find_framework_error("Traceback:\n" + text + "\n");
    EXPECT_EQ(known != nullptr ? known->kind : "", kind) << text;
  }
}

TEST(CommandWorkers, ASilentWorkerIsStalledOnlyIfItHasAlsoStoppedComputing) {
  CommandWorkers workers;
  for (const int rank : {0, 1, 2}) workers.expect(rank, "rank");
  const auto stalled = [&](CommandWorkers::Time now) {
    return workers.find_stall(now, 10s).value_or(CommandFailure{}).rank;
  };
  workers.wrote(2, "starting\n", 1s);
  workers.wrote(0, "step\n", 19s);
  workers.sampled(2, {.busy = true}, 19s);
  EXPECT_EQ(stalled(20s), std::nullopt);
  workers.wrote(0, "step\n", 29s);
  EXPECT_EQ(stalled(30s), 2);
  workers.ended(2);
  EXPECT_EQ(stalled(30s), std::nullopt);
  EXPECT_EQ(stalled(40s), 0);
  workers.sampled(1, {.stopped = true}, 40s);
  EXPECT_EQ(stalled(40s), 1);
  workers.reset_silence(40s);
  EXPECT_EQ(stalled(45s), std::nullopt);
}

TEST(CommandOutput, KeepsTheRanksUnfinishedLinesAndProgressBarsApart) {
  const Pipe pipe = make_pipe();
  CommandOutput output(pipe.writer.get(), pipe.writer.get());
  output.tag_lines(true);
  const auto now = CommandOutput::Clock::now();
  output.take(0, Stream::output, "a", now);
  output.take(1, Stream::output, "b\r\n", now);
  output.take(0, Stream::output, "c\nprompt", now);
  output.tick(now + 1s);
  output.take(0, Stream::output, " more", now);
  output.tick(now + 1s);
  output.take(1, Stream::errors, "\r10%\r20%\r", now);
  output.take(0, Stream::output, "d\n", now);
  output.end_lines();
  output.flush();
  std::array<char, 200> shown{};
  ASSERT_GT(::read(pipe.reader.get(), shown.data(), shown.size() - 1), 0);
  EXPECT_STREQ(shown.data(),
               "[rank 1] b\r\n[rank 0] ac\n[rank 0] prompt more\n[rank 1] 10%\r[rank 1] 20%\r\n"
               "[rank 0] d\n");
}

TEST(GpuUsage, WorkThatNobodyElseAccountsForIsThePrograms) {
  const auto touched = [](const GpuSample& later) {
    GpuUsage gpu;
    gpu.add_of_command({.use = 0, .used_bytes = 1 << 20});
    EXPECT_EQ(gpu.touched(), std::nullopt);
    gpu.add_of_command(later);
    gpu.add_of_command(later);
    return gpu.touched();
  };
  EXPECT_EQ(touched({.use = 0, .used_bytes = 1 << 20}), false);
  EXPECT_EQ(touched({.use = 90, .used_bytes = 1 << 30, .strangers = true}), false);
  EXPECT_EQ(touched({.use = 0, .used_bytes = 1 << 30}), true);  // As in a container.
  EXPECT_EQ(touched({.use = 0, .own_bytes = 0}), true);
}

TEST(CommandPlan, KeepsAGpuThatOnlyGpurunsOwnKernelsCannotUse) {
  GpuSurvey survey{.visible = 2};
  survey.gpus = {
      {.index = 0, .uuid = "GPU-a", .obstacle = Notice{"driver_too_old", "old"}, .mask_entry = "1"},
      {.index = 1, .uuid = "GPU-b", .obstacle = Notice{"device_fault", "wrong"}}};
  const Host host{.name = "n1", .nodes = {{.cpus = {0}, .cores = 1}}};
  const CommandPlan plan =
      make_command_plan({.command = {.words = {"a"}}}, {.hosts = {{host, survey}}});
  EXPECT_EQ(plan.devices.at(0).mask, "1");
  EXPECT_EQ(plan.notices.at(0).cause, "gpu_untested");
}

TEST(PortReservation, IsNotGivenTwice) {
  const PortReservation first(0);
  EXPECT_NE(PortReservation(first.port()).port(), first.port());
  const int released = PortReservation(0).port();
  EXPECT_EQ(PortReservation(released).port(), released);
}

}  // namespace
}  // namespace gpurun
