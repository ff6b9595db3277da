#include "runner/predict/generator.h"

#include <fmt/core.h>

#include "common/core/clocks.h"
#include "common/core/units.h"
#include "trainer/data/encoders/subwords.h"

namespace gpurun {

namespace {

constexpr std::string_view kReplacement = "\uFFFD";

}  // namespace

Generator::Generator(const StoredModel& model, Predictor& predictor, const Sampling& sampling,
                     std::int64_t most_tokens, Console& console)
    : model_(model),
      predictor_(predictor),
      sampler_(sampling),
      most_tokens_(most_tokens),
      console_(console) {
  predictor.expect(most_tokens);
}

std::vector<float> Generator::scores_after(std::vector<std::int32_t>& ids) {
  const std::int64_t context = model_.network().input.width;
  // To drop one token at a time would move all positions, and make the cache useless each time.
  if (std::ssize(ids) > context) ids.erase(ids.begin(), ids.end() - (context + 1) / 2);
  std::string record(model_.format().input_bytes(), '\0');
  put_packed(ids, std::as_writable_bytes(std::span(record)));
  return predictor_.compute(record);
}

Generator::Answer Generator::answer(std::vector<std::int32_t> ids, const Reader& read) {
  const LanguageEncoder& language = model_.preprocessing().language.value();
  if (const std::int64_t context = model_.network().input.width; std::ssize(ids) > context) {
    console_.warn(
        {.cause = "prompt_cut",
         .message = fmt::format("the prompt has {}, and the model reads only the last {}",
                                pluralize(std::ssize(ids), "token"), format_count(context)),
         .remedy = "shorten it"});
    ids.erase(ids.begin(), ids.end() - context);
  }
  // A token's text can depend on those before it, as a word's leading space or a character's last
  // byte does.
  constexpr std::size_t kMostLead = 8;
  std::vector<std::int32_t> shown;
  std::string lead;
  do {
    shown.insert(shown.begin(), ids[ids.size() - 1 - shown.size()]);
    lead = language.decode(shown);
  } while (lead.find(kReplacement) != std::string::npos &&
           shown.size() < std::min(ids.size(), kMostLead));
  Answer answer;
  Stopwatch watch;
  while (answer.tokens < most_tokens_ && !answer.ended) {
    ids.push_back(sampler_.choose(scores_after(ids)));
    if (answer.tokens++ == 0) watch = {};
    answer.ended = language.ends(ids.back());
    if (!answer.ended) shown.push_back(ids.back());
    std::string text = language.decode(shown);
    const bool is_last = answer.ended || answer.tokens == most_tokens_;
    if (text.ends_with(kReplacement) && !is_last) continue;  // It may yet become a character.
    // Bytes that never did become one can take the character before them along.
    std::size_t known = std::ranges::mismatch(text, lead).in1 - text.begin();
    while (known > 0 && known < text.size() && (text[known] & 0xc0) == 0x80) --known;
    const std::string more = text.substr(known);
    lead = std::move(text);
    answer.text += more;
    if (!more.empty() && !read(more)) break;
  }
  answer.seconds = watch.seconds();
  return answer;
}

}  // namespace gpurun
