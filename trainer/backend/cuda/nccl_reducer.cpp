#include <fmt/core.h>

#include <cstdlib>
#include <future>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "trainer/backend/cuda/api/nccl.h"
#include "trainer/backend/cuda/reducer.h"
#include "trainer/program/buckets.h"

namespace gpurun::cuda {
namespace {

using Clock = std::chrono::steady_clock;

[[noreturn]] void fail(const std::string& cause) {
  abandon_device();
  throw Error({.fault = Fault::collective_failed,
               .cause = cause,
               .remedy = "run `gpurun doctor`; NCCL_DEBUG=INFO puts NCCL's account in the logs"});
}

int nccl_type(DType dtype) {
  if (dtype == DType::bf16) return kncclBfloat16;
  return dtype == DType::f64 ? kncclFloat64 : kncclFloat32;
}

/// This rank's membership of an NCCL communicator.
class Group {
 public:
  explicit Group(const CudaOptions& options)
      : api_(options.nccl), timeout_(options.timeout), stream_(make_stream()) {}

  [[nodiscard]] const Stream& stream() const { return stream_; }

  [[nodiscard]] NcclId new_id() const {
    NcclId id{};
    check(api_.ncclGetUniqueId(&id), "ncclGetUniqueId");
    return id;
  }

  void join(const NcclId& id, int rank, int size) {
    rank_ = rank;
    size_ = size;
    NcclHandle handle = nullptr;
    const int status = api_.ncclCommInitRank(&handle, size, id, rank);
    handle_ = {handle, {api_.ncclCommDestroy}};
    check(status, "ncclCommInitRank");
  }

  /// NCCL keeps two communicators from deadlocking only from 2.26 on, and only if told to.
  [[nodiscard]] bool orders_its_launches() const {
    constexpr int kFirstVersion = 22600;
    int version = 0;
    check(api_.ncclGetVersion(&version), "ncclGetVersion");
    const char* told = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
    return version >= kFirstVersion && told != nullptr && std::string_view(told) == "1";
  }

  void sum(void* data, std::int64_t count, DType dtype, const Stream& on) const {
    check(api_.ncclAllReduce(data, data, static_cast<std::size_t>(count), nccl_type(dtype),
                             kncclSum, handle_.get(), on.get()),
          "ncclAllReduce");
  }

  /// A reduce-scatter or an all-gather, in place.
  void exchange_pieces(CollectiveKind kind, std::byte* data, std::int64_t count,
                       DType dtype) const {
    const auto each = static_cast<std::size_t>(count / size_);
    std::byte* const own = data + rank_ * each * bytes_of(dtype);
    if (kind == CollectiveKind::reduce_scatter) {
      check(api_.ncclReduceScatter(data, own, each, nccl_type(dtype), kncclSum, handle_.get(),
                                   stream_.get()),
            "ncclReduceScatter");
    } else {
      check(api_.ncclAllGather(own, data, each, nccl_type(dtype), handle_.get(), stream_.get()),
            "ncclAllGather");
    }
  }

  /// Throws if a connection has broken, in which case the queued sums will never finish.
  void look_for_failure() const { check(state(), "a sum by NCCL"); }

 private:
  [[nodiscard]] int state() const {
    int state = kncclSuccess;
    const int status = api_.ncclCommGetAsyncError(handle_.get(), &state);
    return status != kncclSuccess ? status : state;
  }

  void check(int status, const char* call) const {
    // With NCCL_COMM_BLOCKING=0 in the environment, any call may return before it has been done.
    const Clock::time_point deadline = Clock::now() + timeout_;
    while (status == kncclInProgress && Clock::now() < deadline) status = state();
    if (status == kncclSuccess) return;
    const std::string detail =
        api_.ncclGetLastError != nullptr ? api_.ncclGetLastError(nullptr) : "";
    fail(fmt::format("{} failed: {}", call,
                     detail.empty() ? api_.ncclGetErrorString(status) : detail));
  }

  NcclApi api_;
  std::chrono::milliseconds timeout_;
  Stream stream_;
  UniqueHandle<NcclHandle> handle_;
  int rank_ = 0;
  int size_ = 1;
};

/// A faulty link can hang or add wrongly. The values are whole numbers, so their sums are exact.
template <typename T>
void test_sum(const Group& group, std::size_t count, int rank, int size,
              std::chrono::milliseconds timeout) {
  const auto pattern = [](std::size_t i, int times) {
    return static_cast<T>(times * static_cast<int>(i % 251 + 1));
  };
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = pattern(i, rank + 1);

  MemoryMeter meter;
  DeviceMemory memory(meter);
  memory.reserve(std::ssize(std::as_bytes(std::span(values))));
  Waiter waiter(timeout);
  waiter.watch([&] { group.look_for_failure(); });
  copy_to_device(memory.address(), values.data(), memory.size(), group.stream());
  group.sum(memory.pointer(), std::ssize(values),
            std::is_same_v<T, double> ? DType::f64 : DType::f32, group.stream());
  waiter.drain(group.stream());
  copy_to_host(values.data(), memory.address(), memory.size(), group.stream());
  waiter.drain(group.stream());
  for (std::size_t i = 0; i < count; ++i) {
    const T expected = pattern(i, size * (size + 1) / 2);
    if (values[i] == expected) continue;
    fail(fmt::format("NCCL's test sum is wrong: {} instead of {}", values[i], expected));
  }
}

std::shared_ptr<Group> start_group(Communicator& communicator, const DeviceInfo& device,
                                   const CudaOptions& options) {
  auto group = std::make_shared<Group>(options);
  NcclId id = communicator.rank() == 0 ? group->new_id() : NcclId{};
  communicator.broadcast(std::as_writable_bytes(std::span(id)));
  // A rank that is still loading its libraries must not use up the others' time for NCCL; and
  // MPI may leave a broadcast unfinished until its sender's next call.
  float barrier = 0;
  communicator.sum(std::span(&barrier, 1));

  // NCCL has no timeout and cannot safely be interrupted. So it starts on a thread that owns all
  // that it uses, and that can be left behind.
  std::packaged_task<void()> start([group, id, device, rank = communicator.rank(),
                                    size = communicator.size(), timeout = options.timeout] {
    use_device(device);
    group->join(id, rank, size);
    // NCCL takes different ways for batch norm's few values and for a bucket of gradients.
    test_sum<double>(*group, 65, rank, size, 2 * timeout);
    test_sum<float>(*group, kFirstBucketBytes / sizeof(float), rank, size, 2 * timeout);
  });
  std::future<void> started = start.get_future();
  std::thread thread(std::move(start));
  const Clock::time_point deadline = Clock::now() + options.timeout;
  // In short waits, so that the heartbeat shows this thread to be alive.
  while (started.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (Clock::now() < deadline) continue;
    thread.detach();
    fail(fmt::format("NCCL did not finish its first sum within {:g} s",
                     std::chrono::duration<double>(options.timeout).count()));
  }
  thread.join();
  started.get();
  return group;
}

class NcclReducer final : public Reducer {
 public:
  /// `urgent` may be null.
  NcclReducer(std::shared_ptr<Group> group, std::shared_ptr<Group> urgent, const Stream& stream,
              Waiter& waiter)
      : group_(std::move(group)), urgent_(std::move(urgent)), stream_(stream), waiter_(waiter) {
    waiter_.watch([this] {
      group_->look_for_failure();
      if (urgent_) urgent_->look_for_failure();
    });
  }
  ~NcclReducer() override { waiter_.watch({}); }

  [[nodiscard]] bool recordable() const override { return true; }

  void start(CollectiveKind kind, const DeviceMemory& arena, const Tensor& tensor) override {
    order_after(group_->stream(), stream_, computed_);
    if (kind == CollectiveKind::all_reduce) {
      group_->sum(arena.pointer(tensor.offset), tensor.count, tensor.dtype, group_->stream());
    } else {
      group_->exchange_pieces(kind, arena.pointer<std::byte>(tensor.offset), tensor.count,
                              tensor.dtype);
    }
  }

  void finish() override { order_after(stream_, group_->stream(), summed_); }

  [[nodiscard]] bool has_urgent_lane() const override { return urgent_ != nullptr; }

  void sum_urgently(const DeviceMemory& arena, const Tensor& tensor) override {
    urgent_->sum(arena.pointer(tensor.offset), tensor.count, tensor.dtype, stream_);
  }

 private:
  std::shared_ptr<Group> group_;
  std::shared_ptr<Group> urgent_;
  const Stream& stream_;
  Waiter& waiter_;
  Event computed_ = make_event();
  Event summed_ = make_event();
};

}  // namespace

std::unique_ptr<Reducer> make_nccl_reducer(Communicator& communicator, const DeviceInfo& device,
                                           const CudaOptions& options, const Stream& stream,
                                           Waiter& waiter) {
  if (options.starting_nccl) options.starting_nccl();
  std::shared_ptr<Group> group = start_group(communicator, device, options);
  std::shared_ptr<Group> urgent;
  if (options.urgent_sums) {
    float unable = group->orders_its_launches() ? 0 : 1;
    communicator.sum(std::span(&unable, 1));
    if (unable == 0) {
      urgent = start_group(communicator, device, options);
    } else if (options.log) {
      options.log(
          "batch norm's sums wait behind the gradients': a second communicator needs "
          "NCCL 2.26 and NCCL_LAUNCH_ORDER_IMPLICIT=1 on every rank");
    }
  }
  return std::make_unique<NcclReducer>(std::move(group), std::move(urgent), stream, waiter);
}

}  // namespace gpurun::cuda
