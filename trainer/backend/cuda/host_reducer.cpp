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
    const std::int64_t most = kPieceBytes / bytes_of(tensor.dtype) / ranks;
    for (std::int64_t done = 0; done < each; done += most) {
      const std::int64_t count = std::min(most, each - done);
      const std::int64_t bytes = count * bytes_of(tensor.dtype);
      const auto on_host = [&](int owner) { return piece_.data<std::byte>() + owner * bytes; };
      const auto on_gpu = [&](int owner) {
        return arena.address(tensor.offset + (owner * each + done) * bytes_of(tensor.dtype));
      };
      const bool scatters = kind == CollectiveKind::reduce_scatter;
      for (int owner = 0; owner < ranks; ++owner) {
        if (scatters || owner == communicator_.rank())
          copy_to_host(on_host(owner), on_gpu(owner), bytes, stream_);
      }
      waiter_.drain(stream_);
      run_on_piece(kind, tensor.dtype, static_cast<std::size_t>(count * ranks));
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
      run_on_piece(CollectiveKind::all_reduce, tensor.dtype, count);
      copy_to_device(arena.address(tensor.offset + done), piece_.data(), bytes, stream_);
    }
  }

  void run_on_piece(CollectiveKind kind, DType dtype, std::size_t count) {
    const std::span floats(piece_.data<float>(), count);
    if (dtype == DType::f64) {
      communicator_.sum(std::span(piece_.data<double>(), count));
    } else if (dtype == DType::f32 && kind == CollectiveKind::all_reduce) {
      communicator_.sum(floats);
    } else {
      communicator_.start(kind, dtype == DType::f32 ? CollectiveValues(floats)
                                                    : std::span(piece_.data<BFloat16>(), count));
      communicator_.finish();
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
