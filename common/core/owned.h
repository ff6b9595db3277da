#pragma once

#include <memory>
#include <type_traits>

namespace gpurun {

/// Calls `Release` and drops its status: a failed release must not hide the error that is
/// already unwinding the stack.
template <auto Release>
struct Releaser {
  template <typename Handle>
  void operator()(Handle handle) const noexcept {
    static_cast<void>(Release(handle));
  }
};

/// Sole owner of a pointer-typed C handle, as in `Owned<gzFile, gzclose>`.
template <typename Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

}  // namespace gpurun
