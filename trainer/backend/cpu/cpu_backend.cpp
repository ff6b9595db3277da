#include "trainer/backend/cpu/cpu_backend.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "common/core/clocks.h"
#include "common/core/error.h"
#include "trainer/backend/cpu/chains.h"
#include "trainer/backend/cpu/convolution.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/reduction.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/program/operands.h"
#include "trainer/program/workspace.h"

namespace gpurun::cpu {
namespace {

const Kernels& widest_kernels() {
#if defined(__x86_64__)
  if (instruction_set() == InstructionSet::avx512) return avx512_kernels();
  if (instruction_set() == InstructionSet::avx2) return avx2_kernels();
#endif
  return baseline_kernels();
}

double seconds_of(const Task& task, const Batch& batch) {
  const Stopwatch watch;
  task(batch);
  return watch.seconds();
}

/// It has a task for each operation, for a profile. Those of a chain are empty, but the first.
class TaskList final : public Executable {
 public:
  TaskList(std::vector<Task> tasks, ThreadPool& pool) : tasks_(std::move(tasks)), pool_(pool) {}

  void run(const Batch& batch) override {
    pool_.enter();
    for (const Task& task : tasks_) {
      if (batch.seconds != nullptr) {
        batch.seconds->push_back(task ? seconds_of(task, batch) : 0);
      } else if (task) {
        task(batch);
      }
    }
  }

 private:
  std::vector<Task> tasks_;
  ThreadPool& pool_;
};

/// Adds the time that `task` takes to `seconds`.
Task timed(double& seconds, Task task) {
  return [&seconds, task = std::move(task)](const Batch& batch) {
    seconds += seconds_of(task, batch);
  };
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Communicator& communicator, int threads, const Kernels& kernels)
      : communicator_(communicator), kernels_(kernels), pool_(threads) {}

  void allocate(std::int64_t bytes) override {
    arena_.release();
    workspace_.release();
    arena_.reserve(bytes);
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    pool_.enter();
    workspace_.reserve(cpu_workspace_bytes(program, pool_.size()));
    const Binding binding{.program = program,
                          .arena = arena_.data(),
                          .workspace = workspace_,
                          .kernels = kernels_,
                          .threads = pool_.size()};
    std::vector<Task> tasks;
    bool reducing = false;
    for (const Operation& operation : program.operations)
      check_places(program, operation, arena_.size());
    while (tasks.size() < program.operations.size()) {
      const std::span<const Operation> chain = chain_from(binding, tasks.size());
      const Operation& operation = chain.front();
      Task task = chain.size() > 1
                      ? chain_task(chain, binding)
                      : std::visit([&](const auto& o) { return task_for(o, binding); }, operation);
      if (reducing) {
        // Open MPI moves data only inside its own calls.
        task = [advance = communicate([this] { communicator_.advance(); }),
                work = std::move(task)](const Batch& batch) {
          advance(batch);
          work(batch);
        };
      }
      tasks.push_back(std::move(task));
      tasks.resize(tasks.size() + chain.size() - 1);
      if (const auto* reduce = std::get_if<op::AllReduce>(&operation)) reducing |= reduce->deferred;
      reducing |= std::holds_alternative<op::ReduceScatter>(operation) ||
                  std::holds_alternative<op::AllGather>(operation);
      if (std::holds_alternative<op::AwaitReductions>(operation)) reducing = false;
    }
    return std::make_unique<TaskList>(std::move(tasks), pool_);
  }

  void write(std::int64_t offset, std::span<const std::byte> bytes) override {
    check_range(offset, std::ssize(bytes));
    std::ranges::copy(bytes, arena_.data() + offset);
  }

  void read(std::int64_t offset, std::span<std::byte> bytes) override {
    check_range(offset, std::ssize(bytes));
    std::copy_n(arena_.data() + offset, bytes.size(), bytes.begin());
  }

  void post_totals(std::int64_t offset) override {
    read(offset, std::as_writable_bytes(std::span(&posted_totals_.emplace_back(), 1)));
  }

  StepTotals take_totals() override {
    ensure(!posted_totals_.empty(), "totals were posted");
    const StepTotals step_totals = posted_totals_.front();
    posted_totals_.pop_front();
    return step_totals;
  }

  [[nodiscard]] Usage usage() const override {
    Usage usage = usage_;
    usage.peak_bytes = arena_.size() + workspace_.size();
    return usage;
  }

 private:
  void check_range(std::int64_t offset, std::int64_t bytes) const {
    ensure(offset >= 0 && offset + bytes <= arena_.size(), "a copy lies in the arena");
  }

  template <typename Call>
  Task communicate(Call call) {
    return timed(usage_.communication_seconds, [=](const Batch&) { call(); });
  }

  template <typename Op>
  Task task_for(const Op& o, const Binding& binding) {
    if constexpr (requires { o.record_bytes; }) {
      return timed(usage_.input_seconds, make_task(o, binding));
    } else if constexpr (requires { reduction_of(o, binding); }) {
      return reduction_task(reduction_of(o, binding), binding);
    } else {
      return make_task(o, binding);
    }
  }

  Task task_for(const op::AllReduce& o, const Binding& binding) {
    const auto count = static_cast<std::size_t>(binding.program[o.data].count);
    if (binding.program[o.data].dtype == DType::f64) {
      const std::span values(binding.at<double>(o.data), count);
      return communicate([this, values] { communicator_.sum(values); });
    }
    if (o.deferred) return start(CollectiveKind::all_reduce, o.data, binding);
    const std::span values(binding.at(o.data), count);
    return communicate([this, values] { communicator_.sum(values); });
  }

  Task task_for(const op::ReduceScatter& o, const Binding& binding) {
    return start(CollectiveKind::reduce_scatter, o.data, binding);
  }

  Task task_for(const op::AllGather& o, const Binding& binding) {
    return start(CollectiveKind::all_gather, o.data, binding);
  }

  Task start(CollectiveKind kind, TensorId data, const Binding& binding) {
    const auto count = static_cast<std::size_t>(binding.program[data].count);
    CollectiveValues values = std::span(binding.at(data), count);
    if (binding.program[data].dtype == DType::bf16)
      values = std::span(binding.at<BFloat16>(data), count);
    return communicate([this, kind, values] { communicator_.start(kind, values); });
  }

  Task task_for(const op::AwaitReductions& /*o*/, const Binding& /*binding*/) {
    return communicate([this] { communicator_.finish(); });
  }

  Communicator& communicator_;
  const Kernels& kernels_;
  ThreadPool pool_;
  Buffer arena_;
  Buffer workspace_;
  std::deque<StepTotals> posted_totals_;
  Usage usage_;
};

}  // namespace
}  // namespace gpurun::cpu

namespace gpurun {

std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, int threads) {
  return make_cpu_backend(communicator, threads, cpu::widest_kernels());
}

std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, int threads,
                                          const cpu::Kernels& kernels) {
  return std::make_unique<cpu::CpuBackend>(communicator, threads, kernels);
}

}  // namespace gpurun
