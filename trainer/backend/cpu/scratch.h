#pragma once

#include <algorithm>

#include "trainer/backend/cpu/buffer.h"
#include "trainer/program/cpu_method.h"

namespace gpurun::cpu {

/// A run of rows, tiles or channels.
struct Span {
  Index first, count;
};

/// The rows and the filters, or columns, that are one part's to do.
struct Share {
  Index first_row, end_row;
  Index first_filter, filters;
};

/// A layout in the workspace. Its addresses last while a task runs.
class Scratch {
 public:
  Scratch(Buffer& workspace, const Layout& layout) : workspace_(&workspace), layout_(layout) {
    workspace.reserve(layout.bytes());
  }

  [[nodiscard]] const Layout& layout() const { return layout_; }

  [[nodiscard]] float* shared() const { return workspace_->data<float>(); }
  [[nodiscard]] float* input(int part) const {
    return shared() + layout_.shared + part * (layout_.input + layout_.work + layout_.sums);
  }
  [[nodiscard]] float* work(int part) const { return input(part) + layout_.input; }
  [[nodiscard]] float* sums(int part) const { return work(part) + layout_.work; }
  [[nodiscard]] double* slice_sums() const {
    return reinterpret_cast<double*>(input(layout_.parts()));
  }

  /// Parts are numbered by group, and within that by split.
  [[nodiscard]] Share share(int part, Index rows, Index filters) const {
    const int group = part / layout_.splits;
    const Index width = split_width(filters, layout_.splits);
    const Index first = std::min(part % layout_.splits * width, filters);
    return {.first_row = rows * group / layout_.groups,
            .end_row = rows * (group + 1) / layout_.groups,
            .first_filter = first,
            .filters = std::min(width, filters - first)};
  }

  /// Adds the other groups' sums to the first's, in a fixed order. Split s then has its totals in
  /// sums(s).
  void add_up_groups() const;

 private:
  Buffer* workspace_;
  Layout layout_;
};

}  // namespace gpurun::cpu
