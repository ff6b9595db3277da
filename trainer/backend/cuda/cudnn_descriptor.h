#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "trainer/backend/cuda/api/cudnn.h"
#include "trainer/backend/cuda/handles.h"

namespace gpurun::cuda {

/// Throws an Error of `Fault::device_fault`, with cuDNN's reason, unless `status` is success.
void check_cudnn(const CudnnApi& api, int status, const char* call);

/// A descriptor of cuDNN's backend API. Its attributes are set, then it is finalised, then read.
/// One that is set as another's attribute must outlive that one.
class DnnDescriptor {
 public:
  DnnDescriptor(const CudnnApi& api, int kind);

  [[nodiscard]] DnnDescriptorHandle get() const { return handle_.get(); }

  template <typename T>
  void set(int attribute, int type, std::initializer_list<T> values) {
    set_array(attribute, type, std::ssize(values), static_cast<const void*>(values.begin()));
  }
  template <typename T>
  void set(int attribute, int type, const std::vector<T>& values) {
    set_array(attribute, type, std::ssize(values), static_cast<const void*>(values.data()));
  }
  void set_integers(int attribute, std::initializer_list<std::int64_t> values) {
    set(attribute, kCUDNN_TYPE_INT64, values);
  }
  void set(int attribute, const DnnDescriptor& other) {
    set(attribute, kCUDNN_TYPE_BACKEND_DESCRIPTOR, {other.get()});
  }

  /// Throws also if cuDNN does not support what it describes.
  void finalize();

  template <typename T>
  [[nodiscard]] T value(int attribute, int type) const {
    T result{};
    get_array(attribute, type, 1, &result);
    return result;
  }
  [[nodiscard]] std::int64_t integer(int attribute) const {
    return value<std::int64_t>(attribute, kCUDNN_TYPE_INT64);
  }
  /// An attribute that is a list of enumerators.
  [[nodiscard]] std::vector<int> notes(int attribute, int type) const;
  /// An attribute that is a list of descriptors of `kind`.
  [[nodiscard]] std::vector<DnnDescriptor> descriptors(int attribute, int kind) const;
  /// An attribute that is one descriptor of `kind`.
  [[nodiscard]] DnnDescriptor descriptor(int attribute, int kind) const;

 private:
  void set_array(int attribute, int type, std::int64_t count, const void* values);
  /// Returns how many values the attribute has.
  std::int64_t get_array(int attribute, int type, std::int64_t room, void* values) const;

  const CudnnApi* api_;
  UniqueHandle<DnnDescriptorHandle> handle_;
};

}  // namespace gpurun::cuda
