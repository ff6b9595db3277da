#include "trainer/backend/cuda/executable.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/graph_capture.h"
#include "trainer/backend/cuda/nvtx.h"
#include "trainer/program/operands.h"

namespace gpurun::cuda {
namespace {

/// Tasks that can be recorded together, and what the host must do after them.
struct Segment {
  std::vector<Task> tasks;
  Task on_host;
  Graph graph;
};

/// What a program reads of its batch.
struct Intake {
  std::int64_t rows = 0;
  RecordFormat format{.encoding = Encoding::pixels,
                      .targets = 0};  ///< Of a whole record, as bytes.
  bool takes_targets = false;

  [[nodiscard]] bool fits(const Batch& batch) const {
    return rows == 0 || (batch.records != nullptr && std::ssize(batch.rows) == rows &&
                         batch.records->format.input_bytes() == format.input_bytes() &&
                         (!takes_targets || batch.records->format.targets == format.targets));
  }
};

Intake intake_of(const Program& program) {
  Intake intake;
  const auto note = [&]<typename Op>(const Op& o) {
    if constexpr (std::is_same_v<Op, op::Offsets>) {
      if (o.length > 0) return;
    }
    if constexpr (requires { o.record_bytes; }) {
      intake.rows = o.rows;
      intake.format.values = o.record_bytes;
    }
    if constexpr (requires { o.format; }) {
      if (intake.takes_targets) return;
      intake.format.targets = o.format.targets;
      intake.takes_targets = static_cast<bool>(o.targets);
    }
  };
  for (const Operation& operation : program.operations) std::visit(note, operation);
  return intake;
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const Program& program, Gpu& gpu)
      : gpu_(gpu), feed_(gpu.meter), intake_(intake_of(program)) {
    const std::int64_t rows = intake_.rows;
    // This waits for the runs under way. An allocation could wait for their sums with no deadline.
    gpu.feeder->reserve(
        rows, gpu.feeder->holds_all_records() ? 0 : Feeder::streamed_bytes(intake_.format, rows));
    feed_.reserve(Feeder::feed_bytes(rows));

    Binding binding{.program = program,
                    .device = gpu.device,
                    .module = gpu.module,
                    .stream = gpu.stream,
                    .arena = gpu.arena,
                    .workspace = gpu.workspace,
                    .feed = feed_.pointer<kernel::Feed>(),
                    .cublas = gpu.cublas ? &*gpu.cublas : nullptr,
                    .cudnn = gpu.cudnn ? &*gpu.cudnn : nullptr,
                    .selector = gpu.selector,
                    .tile = gpu.options.tile};
    const std::vector<Operation>& operations = program.operations;
    for (const Operation& operation : operations)
      check_places(program, operation, gpu.arena.size());
    for (std::size_t i = 0; i < operations.size(); ++i) {
      if (i + 1 < operations.size() && bind_together(operations[i], operations[i + 1], binding)) {
        ends_.push_back(ends_.empty() ? Position{} : ends_.back());
        methods_.emplace_back("fused with the next");
        ++i;
      } else {
        std::visit([&](const auto& o) { add(o, binding); }, operations[i]);
      }
      ends_.push_back({segments_.size(), binding.tasks.size()});
      methods_.push_back(fmt::to_string(fmt::join(std::exchange(binding.methods, {}), " + ")));
    }
    ensure(!reducing_, "a program awaits its reductions");
    segments_.push_back({.tasks = std::move(binding.tasks)});
  }

  ~CudaExecutable() override { gpu_.waiter.drain_quietly(gpu_.stream); }

  void run(const Batch& batch) override {
    const TraceRange range("run");
    ensure(intake_.fits(batch), "a batch fits its program");
    if (runs_++ == 1 && gpu_.options.graphs) record_graphs();
    gpu_.feeder->send(intake_.rows > 0 ? batch : Batch{.params = batch.params}, feed_);
    if (batch.seconds != nullptr) {
      *batch.seconds = launch_timed();
    } else {
      launch();
    }
    gpu_.feeder->end_batch();
  }

  [[nodiscard]] std::string method_of(std::size_t operation) const override {
    return methods_.at(operation);
  }

 private:
  /// A place between two tasks.
  struct Position {
    std::size_t segment = 0;
    std::size_t task = 0;
  };

  void launch() const {
    for (const Segment& segment : segments_) {
      if (segment.graph) {
        launch_graph(segment.graph, gpu_.stream);
      } else {
        for (const Task& task : segment.tasks) task();
      }
      if (segment.on_host) segment.on_host();
    }
  }

  /// Launches the tasks one by one, with an event after each operation's.
  std::vector<double> launch_timed() {
    while (marks_.size() <= ends_.size()) marks_.push_back(make_timing_event());
    record(marks_.front(), gpu_.stream);
    Position at;
    for (std::size_t operation = 0; operation < ends_.size(); ++operation) {
      const Position end = ends_[operation];
      while (at.segment < end.segment || at.task < end.task) {
        const Segment& segment = segments_[at.segment];
        if (at.task < segment.tasks.size()) {
          segment.tasks[at.task++]();
        } else {
          segment.on_host();
          at = {.segment = at.segment + 1};
        }
      }
      record(marks_[operation + 1], gpu_.stream);
    }
    gpu_.waiter.drain(gpu_.stream);
    std::vector<double> seconds(ends_.size());
    for (std::size_t i = 0; i < seconds.size(); ++i)
      seconds[i] = seconds_between(marks_[i], marks_[i + 1]);
    return seconds;
  }

  template <typename Op>
  static void add(const Op& o, Binding& binding) {
    bind_operation(o, binding);
  }

  void add(const op::ReduceScatter& o, Binding& binding) {
    add({.deferred = true, .data = o.data}, binding, CollectiveKind::reduce_scatter);
  }

  void add(const op::AllGather& o, Binding& binding) {
    add({.deferred = true, .data = o.data}, binding, CollectiveKind::all_gather);
  }

  void add(const op::AllReduce& o, Binding& binding,
           CollectiveKind kind = CollectiveKind::all_reduce) {
    if (!gpu_.reducer) return;
    Reducer& reducer = *gpu_.reducer;
    const bool apart = o.urgent && reducer.has_urgent_lane();
    Task start = [&reducer, &arena = gpu_.arena, tensor = binding.program[o.data], kind, apart] {
      const TraceRange range(kind == CollectiveKind::all_reduce ? "all-reduce"
                                                                : "scatter or gather");
      apart ? reducer.sum_urgently(arena, tensor) : reducer.start(kind, arena, tensor);
    };
    if (!reducer.recordable()) {
      binding.methods.emplace_back("through the host");
      segments_.push_back({.tasks = std::exchange(binding.tasks, {}), .on_host = std::move(start)});
      return;
    }
    binding.add(std::move(start), apart ? "NCCL, on a second communicator" : "NCCL");
    records_collectives_ = true;
    if (apart) return;
    reducing_ = true;
    if (!o.deferred) add(op::AwaitReductions{}, binding);
  }

  void add(const op::AwaitReductions& /*o*/, Binding& binding) {
    // A graph cannot wait for a stream that has no part in it.
    if (std::exchange(reducing_, false))
      binding.tasks.emplace_back([this] { gpu_.reducer->finish(); });
  }

  void record_graphs() {
    const TraceRange range("record graphs");
    std::string obstacle;
    try {
      for (Segment& segment : segments_) {
        if (!segment.tasks.empty()) segment.graph = record_graph(segment.tasks, gpu_.stream);
      }
    } catch (const Error& error) {
      if (device_abandoned()) throw;
      obstacle = error.diagnoses().front().cause;
    }
    // NCCL needs a collective to be replayed by all ranks, or by none.
    float failures = obstacle.empty() ? 0 : 1;
    if (records_collectives_) gpu_.communicator.sum(std::span(&failures, 1));
    if (failures == 0) return;
    for (Segment& segment : segments_) segment.graph.reset();
    if (obstacle.empty()) return;
    gpu_.fall_back("graphs",
                   {.cause = "graphs_unavailable",
                    .message = fmt::format(
                        "kernels are launched one by one on {}, which slows small models: {}",
                        gpu_.device.name, obstacle),
                    .remedy = "update the driver and the CUDA libraries"});
  }

  Gpu& gpu_;
  DeviceMemory feed_;
  Intake intake_;
  std::vector<Segment> segments_;
  std::vector<Position> ends_;        ///< Of each operation.
  std::vector<std::string> methods_;  ///< Likewise.
  std::vector<Event> marks_;
  bool reducing_ = false;
  bool records_collectives_ = false;
  std::int64_t runs_ = 0;
};

}  // namespace

std::unique_ptr<Executable> make_executable(const Program& program, Gpu& gpu) {
  const TraceRange range("compile");
  return std::make_unique<CudaExecutable>(program, gpu);
}

}  // namespace gpurun::cuda
