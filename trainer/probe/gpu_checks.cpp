// Work on a GPU, through the back end that the workers use.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "trainer/backend/cuda/api/cublas.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/backend/cuda/module.h"
#include "trainer/probe/tasks.h"
#include "trainer/program/workspace.h"

namespace gpurun::probe {
namespace {

/// A group that talks by way of the parent, which is enough for NCCL to start.
class RelayedGroup final : public Communicator {
 public:
  RelayedGroup(ParentLink& parent, int rank, int size)
      : parent_(parent), rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void broadcast(std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), gather(bytes).front().data(), bytes.size());
  }
  void sum(std::span<float> values) override { add_up(values); }
  void sum(std::span<double> values) override { add_up(values); }
  void start(CollectiveKind kind, CollectiveValues values) override {
    ensure(kind == CollectiveKind::all_reduce, "a probe only adds up");
    add_up(std::get<std::span<float>>(values));
  }
  void advance() override {}
  void finish() override {}
  void close() override {}

 private:
  /// Every rank's bytes.
  std::vector<std::string> gather(std::span<const std::byte> bytes) {
    const std::string own(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    parent_.send(CollectivePart{own});
    std::vector<std::string> shares(static_cast<std::size_t>(size_));
    for (std::string& share : shares) {
      share = decode<CollectivePart>(parent_.receive()).bytes;
      ensure(share.size() == own.size(), "all ranks make the same calls");
    }
    return shares;
  }

  template <typename T>
  void add_up(std::span<T> values) {
    const std::vector<std::string> shares = gather(std::as_bytes(values));
    std::ranges::fill(values, T{});
    std::vector<T> terms(values.size());
    for (const std::string& share : shares) {
      std::memcpy(terms.data(), share.data(), share.size());
      std::ranges::transform(values, terms, values.begin(), std::plus{});
    }
  }

  ParentLink& parent_;
  int rank_;
  int size_;
};

CudaOptions options_for(const std::string& uuid, ParentLink& parent) {
  return {
      .uuid = uuid,
      .graphs = false,
      .workspace_bytes = kLeastGpuWorkspace,
      .timeout = std::chrono::hours(24),  // The parent's deadline comes first.
      .fell_back = [&parent](const Notice& notice) {
        if (notice.cause == "no_tensor_cores") return;  // Only a worker's own shapes tell.
        // The message is "<what stands in>: <why>".
        const std::size_t colon = notice.message.find(": ");
        parent.fail({.cause = notice.message.substr(colon == std::string::npos ? 0 : colon + 2)});
      }};
}

/// Returns the memory that a worker with these options could allocate.
std::int64_t test_with(CudaOptions options, const TestGpu& request, const cuda::DeviceInfo& device,
                       ParentLink& parent) {
  const std::unique_ptr<Communicator> alone = make_single_communicator();
  std::int64_t free = 0;
  // A library that declines attention, as cuDNN does without NVRTC, still serves for the rest.
  bool may_decline = false;
  options.fell_back = [&, fail = options.fell_back](const Notice& notice) {
    if (!may_decline) fail(notice);
  };
  const auto in = [&](std::string_view precision) {
    options.tf32 = precision != "fp32";
    may_decline = false;
    const std::unique_ptr<Backend> backend = make_cuda_backend(*alone, options);
    const DType activations = precision == "bf16" ? DType::bf16 : DType::f32;
    std::optional<std::string> wrong = run_self_test(*backend, activations);
    may_decline = true;
    if (!wrong && request.attention) wrong = run_attention_test(*backend, activations);
    if (wrong) parent.fail({.wrong = true, .cause = fmt::format("in {}, {}", precision, *wrong)});
    free = cuda::free_device_bytes() + backend->usage().peak_bytes;
  };
  constexpr int kFirstWithBoth = 80;
  const bool has_both = device.capability >= kFirstWithBoth;
  in("fp32");
  // gpurun's own kernels have no TF32.
  if (has_both && request.tf32 && !(options.cublas.empty() && options.cudnn.empty())) in("tf32");
  if (has_both && request.bf16) in("bf16");
  return free;
}

}  // namespace

void test_gpu(const TestGpu& request, ParentLink& parent) {
  const cuda::DeviceInfo device = cuda::find_device(request.uuid);
  cuda::use_device(device);
  TestPassed passed{.kernels = cuda::Module(device).image().description};
  CudaOptions options = options_for(request.uuid, parent);
  passed.free_bytes = test_with(options, request, device, parent);
  parent.send(passed);

  if (!request.cublas.empty()) {
    options.cublas = request.cublas;
    passed.free_bytes = test_with(options, request, device, parent);
    passed.version = static_cast<int>(cuda::CublasApi(request.cublas).cublasLtGetVersion());
    parent.send(passed);
  }
  // cuBLASLt stays, as in a worker: cuDNN asks for it by name, and gets the copy that is loaded.
  if (!request.cudnn.empty()) {
    options.cudnn = request.cudnn;
    passed.free_bytes = test_with(options, request, device, parent);
    passed.version = identify({.library = "cudnn", .path = request.cudnn}).version;
    parent.send(passed);
  }
}

void test_all_reduce(const TestAllReduce& request, ParentLink& parent) {
  RelayedGroup group(parent, request.rank, request.size);
  CudaOptions options = options_for(request.uuid, parent);
  options.nccl = request.nccl;
  // A back end checks a sum before it exists.
  const std::unique_ptr<Backend> backend = make_cuda_backend(group, options);
  parent.send(TestPassed{});
  // A rank that left now could break the sum for the slower ones. The parent ends them together.
  static_cast<void>(parent.receive());
}

}  // namespace gpurun::probe
