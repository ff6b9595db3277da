#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/data/tokenizers/subword/settings.h"

namespace gpurun::subword {

/// A regular expression or a literal text, to be searched for in valid UTF-8 by any thread.
class Pattern {
 public:
  using Found = std::function<void(std::size_t start, std::size_t end)>;

  /// From `{"String": ...}` or `{"Regex": ...}`. A search may take a fixed number of steps for
  /// each byte of its text, and is an error beyond that.
  explicit Pattern(const Setting& setting);
  /// One of gpurun's own, in PCRE2's syntax, which is known to take linear time.
  explicit Pattern(std::string_view expression);

  /// Matches come in order, and do not overlap. They may be empty.
  void for_each_match(std::string_view text, const Found& found) const;

 private:
  struct Compiled;
  std::string literal_;
  std::shared_ptr<const Compiled> compiled_;
};

/// A file's expression, which is in Oniguruma's syntax, in that of PCRE2. What the two would read
/// differently is rewritten or refused.
[[nodiscard]] std::string in_pcre2_syntax(const Setting& expression);

}  // namespace gpurun::subword
