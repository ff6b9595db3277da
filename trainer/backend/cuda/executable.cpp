#include "trainer/backend/cuda/executable.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/trace.h"
#include "trainer/program/operands.h"

namespace gpurun::cuda {
namespace {

/// Tasks that can be recorded together, and what the host must do after them.
struct Stretch {
  std::vector<Task> tasks;
  Task on_host;
  Held<GraphExecHandle> graph;
};

Held<GraphExecHandle> record_graph(const std::vector<Task>& tasks, const Stream& stream) {
  const Driver& api = driver();
  if (api.cuGraphInstantiateWithFlags == nullptr) {
    throw Error(Diagnosis{.cause = "the driver is older than CUDA 11.4"});
  }
  // Thread-local mode leaves the libraries' own threads free to call CUDA meanwhile.
  check(api.cuStreamBeginCapture_v2(stream.get(), kCU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "start recording");
  GraphHandle handle = nullptr;
  try {
    for (const Task& task : tasks) task();
  } catch (const Error&) {
    if (api.cuStreamEndCapture(stream.get(), &handle) == kCUDA_SUCCESS) api.cuGraphDestroy(handle);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &handle), "record a graph");
  const Held<GraphHandle> graph(handle, {api.cuGraphDestroy});
  GraphExecHandle ready = nullptr;
  check(api.cuGraphInstantiateWithFlags(&ready, handle, 0), "prepare a graph");
  return {ready, {api.cuGraphExecDestroy}};
}

const op::LoadBatch* load_of(const Program& program) {
  for (const Operation& operation : program.operations) {
    if (const auto* load = std::get_if<op::LoadBatch>(&operation)) return load;
  }
  return nullptr;
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const Program& program, Gpu& gpu) : gpu_(gpu), feed_(gpu.meter) {
    std::int64_t streamed = 0;
    if (const op::LoadBatch* load = load_of(program)) {
      rows_ = load->rows;
      format_ = load->format;
      if (!gpu.feeder->holds_all_records()) streamed = Feeder::streamed_bytes(format_, rows_);
    }
    feed_.reserve(Feeder::feed_bytes(rows_));
    gpu.feeder->reserve(rows_, streamed);

    Binding binding{.program = program,
                    .device = gpu.device,
                    .module = gpu.module,
                    .stream = gpu.stream,
                    .arena = gpu.arena,
                    .workspace = gpu.workspace,
                    .feed = feed_.pointer<kernel::Feed>(),
                    .cublas = gpu.cublas ? &*gpu.cublas : nullptr,
                    .cudnn = gpu.cudnn ? &*gpu.cudnn : nullptr,
                    .tile = gpu.options.tile,
                    .library_declined = [&gpu](const char* library, const std::string& cause) {
                      gpu.library_declined(library, cause);
                    }};
    for (const Operation& operation : program.operations) {
      check_places(program, operation, gpu.arena.size());
      std::visit([&](const auto& o) { add(o, binding); }, operation);
      ends_.push_back({stretches_.size(), binding.tasks.size()});
    }
    ensure(!reducing_, "a program awaits its reductions");
    stretches_.push_back({.tasks = std::move(binding.tasks)});
  }

  ~CudaExecutable() override { gpu_.waiter.drain_quietly(gpu_.stream); }

  void run(const Batch& batch) override {
    const TraceRange range("run");
    ensure(rows_ == 0 || (batch.records != nullptr && batch.records->format == format_ &&
                          std::ssize(batch.rows) == rows_),
           "a batch fits its program");
    if (runs_++ == 1 && gpu_.options.graphs) record_graphs();
    gpu_.feeder->send(rows_ > 0 ? batch : Batch{.controls = batch.controls}, feed_);
    if (batch.done != nullptr) {
      launch_one_by_one(*batch.done);
    } else {
      launch();
    }
    gpu_.feeder->seal();
  }

 private:
  /// A place between two tasks.
  struct Position {
    std::size_t stretch = 0;
    std::size_t task = 0;
  };

  void launch() const {
    for (const Stretch& stretch : stretches_) {
      if (stretch.graph) {
        check(driver().cuGraphLaunch(stretch.graph.get(), gpu_.stream.get()), "replay a graph");
      } else {
        for (const Task& task : stretch.tasks) task();
      }
      if (stretch.on_host) stretch.on_host();
    }
  }

  void launch_one_by_one(const std::function<void(std::size_t)>& done) {
    Position at;
    for (std::size_t operation = 0; operation < ends_.size(); ++operation) {
      const Position end = ends_[operation];
      while (at.stretch < end.stretch || at.task < end.task) {
        const Stretch& stretch = stretches_[at.stretch];
        if (at.task < stretch.tasks.size()) {
          stretch.tasks[at.task++]();
        } else {
          stretch.on_host();
          at = {.stretch = at.stretch + 1};
        }
      }
      gpu_.waiter.drain(gpu_.stream);
      done(operation);
    }
  }

  template <typename Op>
  static void add(const Op& o, Binding& binding) {
    bind_operation(o, binding);
  }

  void add(const op::AllReduce& o, Binding& binding) {
    if (!gpu_.reducer) return;
    Task start = [this, tensor = binding.program[o.data]] {
      const TraceRange range("all-reduce");
      gpu_.reducer->start(gpu_.arena, tensor);
    };
    if (!gpu_.reducer->recordable()) {
      stretches_.push_back(
          {.tasks = std::exchange(binding.tasks, {}), .on_host = std::move(start)});
      return;
    }
    binding.tasks.push_back(std::move(start));
    records_collectives_ = reducing_ = true;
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
      for (Stretch& stretch : stretches_) {
        if (!stretch.tasks.empty()) stretch.graph = record_graph(stretch.tasks, gpu_.stream);
      }
    } catch (const Error& error) {
      if (device_abandoned()) throw;
      obstacle = error.diagnoses().front().cause;
    }
    // NCCL needs a collective to be replayed by all ranks, or by none.
    float failures = obstacle.empty() ? 0 : 1;
    if (records_collectives_) gpu_.communicator.sum(std::span(&failures, 1));
    if (failures == 0) return;
    for (Stretch& stretch : stretches_) stretch.graph.reset();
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
  std::int64_t rows_ = 0;
  RecordFormat format_;
  std::vector<Stretch> stretches_;
  std::vector<Position> ends_;  ///< Of each operation.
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
