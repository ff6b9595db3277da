#include "trainer/train/tensor_stream.h"

#include <algorithm>
#include <utility>

#include "trainer/data/store/hash.h"
#include "trainer/state/slices.h"

namespace gpurun {

std::vector<std::string> stream_tensors(SavedFile file, const std::vector<SavedTensor>& tensors,
                                        const Metadata& metadata, Replica& replica,
                                        TrainingObserver& observer) {
  constexpr std::int64_t kFloatBytes = sizeof(float);
  std::vector<TensorShape> shapes;
  std::int64_t left = 0;
  for (const SavedTensor& tensor : tensors) {
    shapes.push_back({tensor.name, tensor.parameter->shape});
    left += tensor.parameter->count() * kFloatBytes;
  }
  std::string piece = safetensors_header(shapes, metadata);
  std::vector<std::string> checksums;
  for (const SavedTensor& tensor : tensors) {
    Hash checksum;
    for (const Slice& slice : slices_of(*tensor.parameter)) {
      const std::int64_t bytes = slice.count * kFloatBytes;
      if (std::ssize(piece) + bytes > kSliceBytes) observer.save(file, std::exchange(piece, {}));
      const std::int64_t start = std::ssize(piece);
      piece.reserve(std::min(start + left, kSliceBytes));
      piece.resize(start + bytes);
      left -= bytes;
      const std::span values(reinterpret_cast<float*>(&piece[start]), slice.count);
      replica.read(tensor.buffer, slice.offset(), values);
      to_pytorch_layout(*tensor.parameter, values);
      checksum.add_bytes(std::as_bytes(values));
    }
    checksums.push_back(checksum.digest());
  }
  observer.save(file, std::move(piece));
  return checksums;
}

}  // namespace gpurun
