#include "trainer/train/tensor_stream.h"

#include <algorithm>
#include <utility>

#include "trainer/data/store/hash.h"
#include "trainer/state/slices.h"

namespace gpurun {

namespace {

std::vector<Slice> slices_to_save(const SavedTensor& tensor) {
  if (!tensor.part) return slices_of(*tensor.parameter);
  constexpr std::int64_t kMost = kSliceBytes / sizeof(float);
  const auto [parameter, first, count] = *tensor.part;
  std::vector<Slice> slices;
  for (std::int64_t done = 0; done < count; done += kMost)
    slices.push_back({parameter, first + done, std::min(kMost, count - done)});
  return slices;
}

}  // namespace

std::vector<std::string> stream_tensors(SavedFile file, const std::vector<SavedTensor>& tensors,
                                        const Metadata& metadata, Replica& replica,
                                        TrainingObserver& observer) {
  constexpr std::int64_t kFloatBytes = sizeof(float);
  std::vector<TensorShape> shapes;
  std::int64_t left = 0;
  for (const SavedTensor& tensor : tensors) {
    shapes.push_back(
        {tensor.name, tensor.part ? std::vector{tensor.part->count} : tensor.parameter->shape});
    left += (tensor.part ? tensor.part->count : tensor.parameter->count()) * kFloatBytes;
  }
  std::string piece = safetensors_header(shapes, metadata);
  std::vector<std::string> checksums;
  for (const SavedTensor& tensor : tensors) {
    Hash checksum;
    for (const Slice& slice : slices_to_save(tensor)) {
      const std::int64_t bytes = slice.count * kFloatBytes;
      if (std::ssize(piece) + bytes > kSliceBytes) observer.save(file, std::exchange(piece, {}));
      const std::int64_t start = std::ssize(piece);
      piece.reserve(std::min(start + left, kSliceBytes));
      piece.resize(start + bytes);
      left -= bytes;
      const std::span values(reinterpret_cast<float*>(&piece[start]), slice.count);
      replica.state().read(tensor.buffer, slice, values);
      if (!tensor.part) to_pytorch_layout(*tensor.parameter, values);
      checksum.add_bytes(std::as_bytes(values));
    }
    checksums.push_back(checksum.digest());
  }
  observer.save(file, std::move(piece));
  return checksums;
}

}  // namespace gpurun
