#include "trainer/train/continuation.h"

#include <algorithm>

#include "trainer/graph/compiler.h"

namespace gpurun {

Continuation::Continuation(const GenerationPasses& passes, const RecordFormat& format,
                           Backend& backend)
    : backend_(backend),
      format_(format),
      read_(backend.compile(passes.read)),
      next_(backend.compile(passes.next)),
      scores_offset_(passes.next[passes.next.result].offset),
      record_(format.values) {}

void Continuation::feed(Executable& program, std::span<const std::int32_t> ids) {
  record_.front() = static_cast<std::int32_t>(ids.size());
  std::ranges::copy(ids, record_.begin() + 1);
  const Records records{.format = format_, .rows = 1, .inputs = std::as_bytes(std::span(record_))};
  const std::uint32_t row = 0;
  program.run({.records = &records,
               .rows = {&row, 1},
               .params = {.first_position = static_cast<unsigned>(cached_.size())}});
  cached_.insert(cached_.end(), ids.begin(), ids.end());
}

void Continuation::score_next(std::span<const std::int32_t> ids, std::span<std::byte> scores) {
  const std::span<const std::int32_t> before = ids.first(ids.size() - 1);
  cached_.erase(std::ranges::mismatch(cached_, before).in1, cached_.end());
  while (cached_.size() < before.size()) {
    const std::span<const std::int32_t> left = before.subspan(cached_.size());
    feed(*read_, left.first(std::min<std::size_t>(left.size(), GenerationPasses::kChunk)));
  }
  feed(*next_, ids.last(1));
  backend_.read(scores_offset_, scores);
}

}  // namespace gpurun
