#pragma once

#include <string>

#include "trainer/data/tokenizers/subword/settings.h"

namespace gpurun::subword {

/// The settings of `Metaspace`, which as a pre-tokenizer writes a mark for each space, and as a
/// decoder undoes that.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const Setting& step)
      : mark(step["replacement"].character()), split(step["split"].flag(true)) {
    step.allow({"replacement", "str_rep", "add_prefix_space", "prepend_scheme", "split"});
    const std::string_view scheme = step["prepend_scheme"].text_or("always");
    if (scheme == "first") {
      prepend = Prepend::first;
    } else if (scheme == "never") {
      prepend = Prepend::never;
    } else if (scheme != "always") {
      refuse_unbuilt(step.where(), "the prepend_scheme " + shown(scheme));
    }
    if (!step["add_prefix_space"].flag(true)) prepend = Prepend::never;
  }

  std::string mark;
  bool split;
  Prepend prepend = Prepend::always;
};

}  // namespace gpurun::subword
