#include "trainer/backend/cuda/algorithm_selector.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun::cuda {
namespace {

/// So many algorithms are timed; the libraries' heuristics seldom put the fastest further back.
constexpr std::size_t kMostTimed = 8;
/// A later algorithm must take less than this part of the best time so far, so that noise between
/// equals does not decide.
constexpr double kClearWin = 0.95;

std::string title_of(const Library& library) {
  return fmt::format("{} {}.{}.{}", library.name, library.version / 10000,
                     library.version / 100 % 100, library.version % 100);
}

}  // namespace

AlgorithmSelector::AlgorithmSelector(const CudaOptions& options, DeviceInfo device,
                                     Services services)
    : options_(options),
      device_(std::move(device)),
      services_(std::move(services)),
      cache_(options.algorithm_cache) {}

std::optional<Selection> AlgorithmSelector::select(const Request& request, Candidates candidates) {
  const char* library = request.library.name;
  const bool tensor_cores = (request.bf16 || options_.tf32) && request.suits_tensor_cores;
  const char* float_precision = options_.tf32 ? "tf32" : "fp32";
  const std::string operation =
      fmt::format("{} in {}", request.operation, request.bf16 ? "bf16" : float_precision);
  AlgorithmShortlist shortlist(std::move(candidates),
                               {request.room, options_.deterministic, tensor_cores});

  const std::vector<AlgorithmShortlist::Entry> first = shortlist.first(1);
  std::optional<Pick> pick;
  if (!first.empty()) pick = {first.front(), "the first that works"};
  if (pick && request.hot) {
    const std::string key = fmt::format(
        "{} ({} multiprocessors), {}, {}{}", device_.name, device_.multiprocessors,
        title_of(request.library), operation, options_.deterministic ? "" : ", nondeterministic");
    pick = pick_for_hot(key, request.room, shortlist, *pick);
    chosen_[key] = pick->entry.name;
  }
  for (const std::string& refusal : shortlist.refusals())
    log(fmt::format("{}: {} refuses: {}", operation, library, refusal));

  if (!pick) {
    const Notice obstacle = shortlist.obstacle(false);
    log(fmt::format("{}: {}, since {} declines: {}", operation,
                    request.then_matmuls ? "batched matmuls" : "gpurun's own kernel", library,
                    obstacle.message));
    services_.fall_back(
        library,
        {.cause = "library_failed",
         .message = fmt::format(
             "{} do the part of the work that {} declines on {}: for a {}, {}",
             request.then_matmuls ? "slower, batched matmuls" : "gpurun's own, slower kernels",
             library, device_.name, operation, obstacle.message),
         .remedy = obstacle.remedy});
    return std::nullopt;
  }
  // Where an algorithm without them has won against one with them, nothing was given up.
  if (tensor_cores && !first.front().tensor_cores) {
    const Notice obstacle = shortlist.obstacle(true);
    pick->reason += "; as for tensor cores, " + obstacle.message;
    services_.fall_back(
        fmt::format("tensor cores of {}", library),
        {.cause = "no_tensor_cores",
         .message = fmt::format("{} does a {} without the tensor cores of {}, which is slower: {}",
                                library, operation, device_.name, obstacle.message),
         .remedy = obstacle.remedy});
  }
  const AlgorithmShortlist::Entry& entry = pick->entry;
  const std::string method = fmt::format("{} {}, {} tensor cores", library, entry.name,
                                         entry.tensor_cores ? "on" : "without");
  log(fmt::format("{}: {}, with a workspace of {} ({})", operation, method,
                  format_bytes(entry.plan.workspace_bytes), pick->reason));
  return Selection{entry.plan.task, method};
}

AlgorithmSelector::Pick AlgorithmSelector::pick_for_hot(const std::string& key, std::int64_t room,
                                                        AlgorithmShortlist& shortlist, Pick first) {
  if (const auto planned = preferred_.find(key); planned != preferred_.end()) {
    if (const auto entry = shortlist.named(planned->second))
      return {*entry, "as the run's plan says"};
    services_.fall_back(
        "planned algorithms",
        {.cause = "plan_changed",
         .message = fmt::format("{}: the plan's {} does not work now, so the result "
                                "will differ from an unbroken run's by rounding",
                                key, planned->second),
         .remedy = "end what else uses the GPU, if the same bytes matter"});
  }
  if (const auto earlier = chosen_.find(key); earlier != chosen_.end()) {
    if (const auto entry = shortlist.named(earlier->second)) return {*entry, "as before"};
  }
  if (!options_.autotune) return first;

  // What has won in little memory need not win in more.
  const std::string cached = fmt::format("{}, in {}", key, format_bytes(room));
  if (const std::optional<std::string> name = cache_.find(cached)) {
    if (const auto entry = shortlist.named(*name)) return {*entry, "the fastest in an earlier run"};
    cache_.forget(cached);
  }
  log(key + ": timing its algorithms");  // So that one which faults can be put down to this.
  const std::optional<Pick> winner = fastest(shortlist);
  if (!winner) return first;
  const std::string settled = cache_.settle(cached, winner->entry.name);
  if (settled == winner->entry.name) return *winner;
  const auto entry = shortlist.named(settled);
  return entry ? Pick{*entry, "the fastest for another worker"} : *winner;
}

std::optional<AlgorithmSelector::Pick> AlgorithmSelector::fastest(AlgorithmShortlist& shortlist) {
  std::vector<AlgorithmShortlist::Entry> entries = shortlist.first(kMostTimed);
  if (entries.front().tensor_cores)
    std::erase_if(entries,
                  [](const AlgorithmShortlist::Entry& entry) { return !entry.tensor_cores; });
  // A small or narrow product can be faster without tensor cores, which the library then knows.
  const std::optional<AlgorithmShortlist::Entry> library_default = shortlist.library_default();
  if (library_default &&
      std::ranges::count(entries, library_default->name, &AlgorithmShortlist::Entry::name) == 0)
    entries.push_back(*library_default);

  std::optional<Pick> best;
  double least = 0;
  for (const AlgorithmShortlist::Entry& entry : entries) {
    try {
      const double seconds = services_.time(entry.plan.task);
      if (best && seconds >= kClearWin * least) continue;
      least = seconds;
      best = {entry, fmt::format("the fastest of {}, at {:.1f} us", entries.size(), seconds * 1e6)};
    } catch (const Error& error) {
      log(fmt::format("{} cannot be timed: {}", entry.name, error.diagnoses().front().cause));
      if (device_abandoned()) throw;
    }
  }
  return best;
}

void AlgorithmSelector::log(const std::string& line) {
  if (options_.log && logged_.insert(line).second) options_.log(line);
}

}  // namespace gpurun::cuda
