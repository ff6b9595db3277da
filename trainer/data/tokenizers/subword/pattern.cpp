#include "trainer/data/tokenizers/subword/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <array>
#include <cstdlib>
#include <limits>
#include <new>

#include "common/core/owned.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {
namespace {

constexpr std::int64_t kStepsPerByte = 500;
constexpr std::uint32_t kMostBacktrackingKib = 64 << 10;

/// PCRE2's own limit starts anew at each place in the text, and does not count the characters that
/// a repeat runs over. So it calls this before each item of a pattern.
struct StepCounter {
  static int count(pcre2_callout_block* block, void* self) {
    auto& counter = *static_cast<StepCounter*>(self);
    const auto position = static_cast<std::int64_t>(block->current_position);
    counter.left -= 1 + std::abs(position - counter.position);
    counter.position = position;
    return counter.left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
  }

  std::int64_t left = 0;
  std::int64_t position = 0;
};

/// What a thread matches with. Searches that are nested share it, between two matches.
struct Matcher {
  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_set_heap_limit(context.get(), kMostBacktrackingKib);
    pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());
  }

  int match(const pcre2_code* code, std::string_view text, std::size_t at,
            StepCounter& counter) const {
    pcre2_set_callout(context.get(), StepCounter::count, &counter);
    const auto run = [&](std::uint32_t options) {
      return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                         PCRE2_NO_UTF_CHECK | options, data.get(), context.get());
    };
    const int status = run(0);
    return status == PCRE2_ERROR_JIT_STACKLIMIT ? run(PCRE2_NO_JIT) : status;
  }

  Owned<pcre2_match_data*, pcre2_match_data_free> data{pcre2_match_data_create(1, nullptr)};
  Owned<pcre2_match_context*, pcre2_match_context_free> context{
      pcre2_match_context_create(nullptr)};
};

std::string pcre2_message(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct Pattern::Compiled {
  Compiled(std::string_view expression, std::uint32_t options, std::string place)
      : where(std::move(place)) {
    const std::string whole = "(*LF)" + std::string(expression);
    int status = 0;
    PCRE2_SIZE offset = 0;
    code.reset(
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | options,
                      &status, &offset, nullptr));
    if (!code) refuse_unbuilt(where, "this pattern: " + pcre2_message(status));
    // Where machine code may not be made, PCRE2 interprets the pattern.
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  }

  std::string where;
  Owned<pcre2_code*, pcre2_code_free> code;
};

Pattern::Pattern(const Setting& setting) {
  setting.allow({"String", "Regex"});
  if (const Setting regex = setting["Regex"]; !regex.is_null()) {
    compiled_ =
        std::make_shared<Compiled>(in_pcre2_syntax(regex), PCRE2_AUTO_CALLOUT, regex.where());
    return;
  }
  literal_ = setting["String"].text();
  if (literal_.empty()) refuse_unbuilt(setting.where(), "an empty pattern");
}

Pattern::Pattern(std::string_view expression)
    : compiled_(std::make_shared<Compiled>(expression, 0, "PCRE2")) {}

void Pattern::for_each_match(std::string_view text, const Found& found) const {
  if (!compiled_) {
    for (std::size_t at = 0; (at = text.find(literal_, at)) != std::string_view::npos;) {
      found(at, at + literal_.size());
      at += literal_.size();
    }
    return;
  }
  if (text.empty()) return;
  thread_local Matcher matcher;
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(matcher.data.get());
  StepCounter counter{.left = kStepsPerByte * (std::ssize(text) + 4)};
  for (std::size_t at = 0, last_end = std::string_view::npos;;) {
    const int status = matcher.match(compiled_->code.get(), text, at, counter);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      refuse_file(compiled_->where,
                  fmt::format("the pattern takes too much work on the text {}: {}", shown(text),
                              pcre2_message(status)));
    }
    if (match[1] == last_end) {  // An empty match does not count right behind another.
      if (at == text.size()) return;
      next_code(text, at);
      continue;
    }
    at = last_end = match[1];
    found(match[0], at);
  }
}

}  // namespace gpurun::subword
