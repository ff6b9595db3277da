#include "trainer/train/replica.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/core/error.h"
#include "common/core/shares.h"
#include "trainer/model/memory_estimate.h"
#include "trainer/program/operation_info.h"

namespace gpurun {
namespace {

std::vector<double> speeds_of(const std::vector<WorkerRole>& workers) {
  std::vector<double> speeds;
  speeds.reserve(workers.size());
  for (const WorkerRole& worker : workers) speeds.push_back(worker.speed);
  return speeds;
}

BucketSizes buckets_for(const WorkerRole& role, const Network& network) {
  if (!role.gpu) return kRingBuckets;
  if (role.gpu->nccl.empty()) return kOneBucket;
  // Sums that must wait behind a bucket should not find a large one.
  return network.has_batch_norm && !role.gpu->urgent_sums ? BucketSizes{} : kNcclBuckets;
}

}  // namespace

Replica::Replica(const TrainingSetup& setup, const std::vector<WorkerRole>& workers,
                 const MemorySavings& savings, Backend& backend, Communicator& communicator)
    : setup_(setup),
      backend_(backend),
      communicator_(communicator),
      workers_(workers),
      speeds_(speeds_of(workers)),
      options_(options_for(savings)),
      compiler_(*setup.network.graph, setup.objective, options_),
      state_(setup.network, compiler_, options_.shard, backend) {
  backend_.allocate(compiler_.layout().bytes);
  const Dataset& dataset = setup.dataset;
  for (const Records* records : {&dataset.train, &dataset.validation, &dataset.test})
    backend_.expect(*records);
  compile_programs();
  if (const std::vector<float>& weights = setup.objective.class_weights; !weights.empty()) {
    backend_.write(compiler_.layout().class_weights.offset, std::as_bytes(std::span(weights)));
  }
}

CompileOptions Replica::options_for(const MemorySavings& savings) const {
  const std::vector<WorkerRole>& workers = workers_;
  const std::vector<std::int64_t> shares = divide_batch(setup_.batch_rows, speeds_);
  // Ranks can share statistics only if each makes one pass per step.
  bool whole_shares = true;
  for (std::size_t i = 0; i < workers.size(); ++i)
    whole_shares &= shares[i] <= workers[i].micro_batch;
  const auto rank = static_cast<std::size_t>(communicator_.rank());
  const bool distributed = workers.size() > 1;
  const std::int64_t capacity =
      capacity_of({.share = shares.at(rank), .micro_batch = workers[rank].micro_batch});
  const Shard place{savings.sharding, communicator_.rank(), communicator_.size()};
  const bool sharded = savings.sharding != Sharding::none;
  // Where nothing could hide the all-reduce, the update may as well come between its two halves.
  const bool divides =
      !sharded && communicator_.shares_memory() &&
      std::ranges::none_of(workers, [](const WorkerRole& one) { return one.gpu.has_value(); });
  const bool bf16 = setup_.experiment.train.precision == Precision::bf16;
  return {.capacity = capacity,
          .tokens = setup_.tokens.most(capacity),
          .distributed = distributed,
          .sync_batch_norm = distributed && whole_shares,
          .keep_best = setup_.experiment.train.keep == Keep::best,
          .bf16 = bf16 && workers[rank].gpu,
          .bf16_products = bf16 && !workers[rank].gpu,
          .buckets = buckets_for(workers[rank], setup_.network),
          .bf16_gradients = distributed && setup_.experiment.train.bf16_gradients,
          .shard = sharded ? place : Shard{},
          .divided_update = divides ? std::optional(place) : std::nullopt,
          .recompute = savings.recompute,
          .shared = setup_.shared_tokens};
}

Replica::Share Replica::share_of(std::int64_t rows) const {
  const std::vector<std::int64_t> shares = divide_batch(rows, speeds_);
  const auto own = shares.begin() + communicator_.rank();
  return {.first = std::accumulate(shares.begin(), own, std::int64_t{0}), .rows = *own};
}

std::vector<std::vector<std::int64_t>> Replica::all_parts(std::int64_t rows) const {
  const std::vector<std::int64_t> full = divide_batch(setup_.batch_rows, speeds_);
  const std::vector<std::int64_t> shares = divide_batch(rows, speeds_);
  std::vector<std::vector<std::int64_t>> all;
  std::size_t most = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    all.push_back(divide_share(
        shares[i], capacity_of({.share = full[i], .micro_batch = workers_[i].micro_batch})));
    most = std::max(most, all.back().size());
  }
  if (!every_part_reduces()) return all;
  for (std::vector<std::int64_t>& parts : all) parts.insert(parts.begin(), most - parts.size(), 0);
  return all;
}

std::vector<MicroBatch> Replica::parts_of(std::int64_t rows) const {
  const std::vector<std::vector<std::int64_t>> all = all_parts(rows);
  std::vector<MicroBatch> parts;
  std::int64_t kind = 0;
  for (const std::int64_t own : all.at(communicator_.rank())) {
    const std::size_t i = parts.size();
    const auto changes = [&](const std::vector<std::int64_t>& of) { return of[i] != of[i - 1]; };
    if (every_part_reduces() && i > 0 && std::ranges::any_of(all, changes)) ++kind;
    parts.push_back({.rows = own, .first = i == 0, .last = false, .kind = kind});
  }
  parts.back().last = true;
  return parts;
}

void Replica::compile_programs() {
  const Dataset& dataset = setup_.dataset;
  const bool ends_an_epoch = setup_.total_steps >= setup_.steps_per_epoch;
  const std::int64_t short_rows = ends_an_epoch ? dataset.train.rows % setup_.batch_rows : 0;
  for (const std::int64_t rows : {setup_.batch_rows, short_rows}) {
    if (rows == 0) continue;
    BatchPlan& batch_plan = batch_plans_[rows] = {.share = share_of(rows), .parts = parts_of(rows)};
    for (const MicroBatch& part : batch_plan.parts) {
      std::unique_ptr<Executable>& executable = batch_plan.programs[{part, {}}];
      if (executable) continue;
      MicroBatch largest = part;
      largest.tokens = setup_.tokens.most(part.rows);
      Program program = compiler_.training(largest);
      // Algorithms are timed before the first step, or the result would depend on when it was.
      program.hot = rows == setup_.batch_rows && !setup_.network.input.packed;
      executable = backend_.compile(program);
    }
  }
  if (dataset.validation.rows + dataset.test.rows > 0) {
    const Program program = compiler_.evaluation();
    evaluations_.clear();
    evaluations_[{options_.capacity, {}}] = backend_.compile(program);
    scores_ = program[program.result];
  }
  norm_ = backend_.compile(compiler_.state_norm());
  if (options_.divided_update) gather_moments_ = backend_.compile(compiler_.gather_moments());
  if (options_.keep_best) {
    save_best_ = backend_.compile(compiler_.save_best_weights());
    restore_best_ = backend_.compile(compiler_.restore_best_weights());
  }
}

LengthClass Replica::length_of(const Records& records, std::span<const std::uint32_t> rows) const {
  return LengthClass::of(records, rows, role().gpu.has_value(),
                         setup_.dataset.target.task == Task::language_model);
}

std::vector<LengthClass> Replica::common_lengths(std::span<const std::uint32_t> rows) const {
  std::vector<LengthClass> longest;
  for (const std::vector<std::int64_t>& parts : all_parts(std::ssize(rows))) {
    longest.resize(std::max(longest.size(), parts.size()));
    for (std::size_t later = parts.size(); const std::int64_t count : parts) {
      LengthClass& length = longest[--later];
      length = length.with(length_of(setup_.dataset.train, rows.first(count)));
      rows = rows.subspan(count);
    }
  }
  return longest;
}

std::vector<Replica::SizedPart> Replica::sized_parts(std::span<const std::uint32_t> rows) {
  BatchPlan& batch_plan = batch_plans_.at(std::ssize(rows));
  const bool on_gpu = role().gpu.has_value();
  const bool in_step = on_gpu && options_.distributed && setup_.network.input.packed;
  for (const MicroBatch& part : batch_plan.parts) {
    // All ranks have the same classes for a part with collectives, so they drop those at the same
    // step.
    const auto is_of_part = [&](const auto& entry) { return entry.first.first == part; };
    if (setup_.network.input.packed &&
        std::ranges::count_if(batch_plan.programs, is_of_part) >= kMostLengthClasses) {
      std::erase_if(batch_plan.programs, is_of_part);
    }
  }
  std::vector<SizedPart> parts;
  std::span<const std::uint32_t> left = own_rows(rows);
  const std::vector<LengthClass> common =
      in_step ? common_lengths(rows) : std::vector<LengthClass>{};
  for (std::size_t later = batch_plan.parts.size(); const MicroBatch& part : batch_plan.parts) {
    --later;
    const LengthClass length = in_step && (part.last || every_part_reduces())
                                   ? common[later]
                                   : length_of(setup_.dataset.train, left.first(part.rows));
    left = left.subspan(part.rows);
    const MicroBatch sized = length.sized(part, setup_.tokens.most(part.rows));
    std::unique_ptr<Executable>& program = batch_plan.programs[{part, length}];
    if (!program) program = backend_.compile(compiler_.training(sized));
    parts.push_back({sized, program.get()});
  }
  return parts;
}

Executable& Replica::evaluation_for(const Records& records, std::span<const std::uint32_t> rows) {
  const LengthClass length = length_of(records, rows);
  std::unique_ptr<Executable>& program = evaluations_[{std::ssize(rows), length}];
  if (!program) {
    const std::int64_t most = std::ssize(rows) * setup_.network.graph->longest_row();
    program =
        backend_.compile(compiler_.evaluation(length.sized({.rows = std::ssize(rows)}, most)));
  }
  return *program;
}

std::int64_t Replica::step(std::span<const std::uint32_t> rows, StepParams params,
                           Profiler* profiler) {
  const BatchPlan& batch_plan = batch_plans_.at(std::ssize(rows));
  auto position = static_cast<std::size_t>(batch_plan.share.first);
  for (const auto& [part, program] : sized_parts(rows)) {
    const auto count = static_cast<std::size_t>(part.rows);
    params.first_position = static_cast<unsigned>(position);
    const Batch batch{
        .records = &setup_.dataset.train, .rows = rows.subspan(position, count), .params = params};
    if (profiler != nullptr) {
      profiler->run(*program, part, batch);
    } else {
      program->run(batch);
    }
    position += count;
  }
  backend_.post_totals(compiler_.layout().step_totals.offset);
  return batch_plan.share.rows;
}

std::int64_t Replica::largest_capacity() const {
  const std::vector<std::int64_t> shares = divide_batch(setup_.batch_rows, speeds_);
  std::int64_t largest = 1;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    largest = std::max(largest,
                       capacity_of({.share = shares[i], .micro_batch = workers_[i].micro_batch}));
  }
  return largest;
}

void Replica::merge_statistics() {
  const Network& network = setup_.network;
  const bool shared = options_.sync_batch_norm && !network.has_unsynced_batch_norm;
  if (!options_.distributed || !network.has_batch_norm || shared) return;

  const FlatLayout& flat = compiler_.graph().layout();
  const std::int64_t offset =
      compiler_.layout().weights.offset + flat.trained_floats * bytes_of(DType::f32);
  std::vector<float> statistics(
      static_cast<std::size_t>(flat.changing_floats - flat.trained_floats));
  // The others add zeros.
  if (std::ranges::max_element(speeds_) - speeds_.begin() == communicator_.rank())
    backend_.read(offset, std::as_writable_bytes(std::span(statistics)));
  communicator_.sum(statistics);
  backend_.write(offset, std::as_bytes(std::span(statistics)));
}

Scores Replica::evaluate_tokens(const Records& records) {
  const Share share = share_of(records.rows);
  std::array<double, 2> sums{};
  auto& [loss, tokens] = sums;
  std::vector<std::uint32_t> rows;
  for (std::int64_t done = 0; done < share.rows; done += std::ssize(rows)) {
    rows.resize(std::min(options_.capacity, share.rows - done));
    std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(share.first + done));
    evaluation_for(records, rows).run({.records = &records, .rows = rows});
    StepTotals totals;
    backend_.read(scores_.offset, std::as_writable_bytes(std::span(&totals, 1)));
    loss += totals.loss;
    for (const std::uint32_t row : rows) tokens += records.classes()[row];
  }
  communicator_.sum(std::span(sums));
  return {.rows = records.rows, .loss = loss / tokens, .tokens = std::llround(tokens)};
}

Peers Replica::peers() const {
  return {communicator_.rank(), communicator_.size(),
          [this](std::span<double> values) { communicator_.sum(values); }};
}

Scores Replica::evaluate(const Records& records) {
  if (setup_.dataset.target.task == Task::language_model) return evaluate_tokens(records);
  return score_share(records, {setup_.dataset.target, setup_.objective, records.rows})
      .scores(peers());
}

double Replica::loss_on(const Records& records) {
  return score_share(records, Scorer::for_loss(setup_.dataset.target, setup_.objective))
      .loss(peers());
}

Scores Replica::evaluate_constant(const Records& records, std::span<const float> outputs) {
  Scorer scorer(setup_.dataset.target, setup_.objective);
  const Share share = share_of(records.rows);
  for (std::int64_t row = 0; row < share.rows; ++row)
    scorer.add(records, share.first + row, outputs);
  return scorer.scores(peers());
}

Scorer Replica::score_share(const Records& records, Scorer scorer) {
  const Share share = share_of(records.rows);
  const std::int64_t end = share.first + share.rows;
  std::vector<std::uint32_t> rows(static_cast<std::size_t>(options_.capacity));
  const std::int64_t at_once = compiler_.scored_rows();
  std::vector<float> scores;
  for (std::int64_t first = share.first; first < end; first += at_once) {
    const std::int64_t count = std::min(at_once, end - first);
    for (std::int64_t done = 0; done < count; done += options_.capacity) {
      // Rows are scored apart from each other, so the last one can fill up a short batch.
      std::int64_t next = first + done;
      for (std::uint32_t& row : rows) row = static_cast<std::uint32_t>(std::min(next++, end - 1));
      evaluation_for(records, rows)
          .run({.records = &records,
                .rows = rows,
                .params = {.first_position = static_cast<unsigned>(done)}});
    }
    scores.resize(static_cast<std::size_t>(count * (scores_.count / at_once)));
    backend_.read(scores_.offset, std::as_writable_bytes(std::span(scores)));
    scorer.add_scored(records, first, scores);
  }
  return scorer;
}

bool Replica::is_finite() {
  norm_->run({});
  double norm = 0;
  backend_.read(compiler_.layout().squared_norm.offset,
                std::as_writable_bytes(std::span(&norm, 1)));
  if (state_.is_sharded() || options_.divided_update) communicator_.sum(std::span(&norm, 1));
  return std::isfinite(norm);
}

}  // namespace gpurun
