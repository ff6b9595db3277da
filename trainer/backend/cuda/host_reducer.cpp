#include <algorithm>

#include "common/core/clocks.h"
#include "trainer/backend/cuda/reducer.h"

namespace gpurun::cuda {
namespace {

class HostReducer final : public Reducer {
 public:
  HostReducer(Communicator& communicator, const Stream& stream, Waiter& waiter)
      : communicator_(communicator), stream_(stream), waiter_(waiter) {
    piece_.reserve(kPieceBytes);
  }

  [[nodiscard]] bool recordable() const override { return false; }

  void start(CollectiveKind kind, const DeviceMemory& arena, const Tensor& tensor) override {
    waiter_.drain(stream_);  // So that the time below is not the backward pass's.
    const Stopwatch watch;
    kind == CollectiveKind::all_reduce ? sum(arena, tensor) : exchange_pieces(kind, arena, tensor);
    seconds_ += watch.seconds();
  }

  void finish() override {}
  [[nodiscard]] double seconds() const override { return seconds_; }

 private:
  /// Each round takes some of every rank's piece.
  void exchange_pieces(CollectiveKind kind, const DeviceMemory& arena, const Tensor& tensor) {
    const int ranks = communicator_.size();
    const std::int64_t each = tensor.count / ranks;
    const std::int64_t most = kPieceBytes / bytes_of(DType::f32) / ranks;
    for (std::int64_t done = 0; done < each; done += most) {
      const std::int64_t count = std::min(most, each - done);
      const std::int64_t bytes = count * bytes_of(DType::f32);
      const auto on_host = [&](int owner) { return piece_.data<float>() + owner * count; };
      const auto on_gpu = [&](int owner) {
        return arena.address(tensor.offset + (owner * each + done) * bytes_of(DType::f32));
      };
      const bool scatters = kind == CollectiveKind::reduce_scatter;
      for (int owner = 0; owner < ranks; ++owner) {
        if (scatters || owner == communicator_.rank())
          copy_to_host(on_host(owner), on_gpu(owner), bytes, stream_);
      }
      waiter_.drain(stream_);
      communicator_.start(kind, {on_host(0), on_host(ranks)});
      communicator_.finish();
      for (int owner = 0; owner < ranks; ++owner) {
        if (scatters == (owner == communicator_.rank()))
          copy_to_device(on_gpu(owner), on_host(owner), bytes, stream_);
      }
    }
  }

  void sum(const DeviceMemory& arena, const Tensor& tensor) {
    for (std::int64_t done = 0; done < tensor.bytes(); done += kPieceBytes) {
      const std::int64_t bytes = std::min(kPieceBytes, tensor.bytes() - done);
      const auto count = static_cast<std::size_t>(bytes / bytes_of(tensor.dtype));
      // This copy follows the last piece's way back on the stream, so they can share the buffer.
      copy_to_host(piece_.data(), arena.address(tensor.offset + done), bytes, stream_);
      waiter_.drain(stream_);
      if (tensor.dtype == DType::f64) {
        communicator_.sum(std::span(piece_.data<double>(), count));
      } else {
        communicator_.sum(std::span(piece_.data<float>(), count));
      }
      copy_to_device(arena.address(tensor.offset + done), piece_.data(), bytes, stream_);
    }
  }

  static constexpr std::int64_t kPieceBytes = std::int64_t{8} << 20;

  Communicator& communicator_;
  const Stream& stream_;
  Waiter& waiter_;
  PinnedMemory piece_;
  double seconds_ = 0;
};

}  // namespace

std::unique_ptr<Reducer> make_host_reducer(Communicator& communicator, const Stream& stream,
                                           Waiter& waiter) {
  return std::make_unique<HostReducer>(communicator, stream, waiter);
}

}  // namespace gpurun::cuda
