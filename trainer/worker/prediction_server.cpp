#include "trainer/worker/prediction_server.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "common/core/units.h"
#include "common/core/version.h"
#include "common/protocol/channel.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/backend/cpu/exact_bfloat16.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/graph/compiler.h"
#include "trainer/model/token_counts.h"
#include "trainer/predict/messages.h"
#include "trainer/predict/stored_model.h"
#include "trainer/program/workspace.h"
#include "trainer/state/average_file.h"
#include "trainer/train/continuation.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kLastWordsTimeout{5};

/// A stored model on one device.
class LoadedModel {
 public:
  LoadedModel(const SafetensorsFile& file, const OpenModel& open, Channel& channel)
      : open_(open), channel_(channel), model_(file), communicator_(make_single_communicator()) {}

  Computed compute(const Compute& request) {
    if (!backend_) start_device();
    if (model_.preprocessing().language) return continue_text(request.inputs);
    const std::int64_t wanted = request.singly ? 1 : model_.rows_at_once();
    if (wanted != wanted_) prepare(wanted);

    const Records records{.format = model_.format(),
                          .rows = std::ssize(request.inputs) / model_.format().input_bytes(),
                          .inputs = std::as_bytes(std::span(request.inputs))};
    const auto row_bytes = static_cast<std::size_t>(model_.target().outputs()) * sizeof(float);
    const auto total = static_cast<std::size_t>(records.rows);
    Computed computed{std::string(total * row_bytes, '\0')};
    const std::span<std::byte> outputs = std::as_writable_bytes(std::span(computed.outputs));
    for (std::size_t first = 0; first < total; first += rows_.size()) {
      // As in training, the last row fills up a short batch, so that it rounds like a full one.
      std::size_t next = first;
      for (std::uint32_t& row : rows_)
        row = static_cast<std::uint32_t>(std::min(next++, total - 1));
      const Pass& pass = pass_for(records);
      pass.executable->run({.records = &records, .rows = rows_});
      const std::size_t count = std::min(rows_.size(), total - first);
      backend_->read(pass.outputs_offset, outputs.subspan(first * row_bytes, count * row_bytes));
    }
    return computed;
  }

 private:
  Computed continue_text(const std::string& record) {
    if (!continuation_) {
      const graph::Graph& graph = *model_.network().graph;
      GenerationPasses passes = compile_generation(graph, model_.network().input.width);
      backend_->allocate(passes.arena_bytes);
      write_weights();
      if (open_.gpu.empty()) {
        narrow_exact_weights(std::array{&passes.read, &passes.next},
                             graph.layout().total_floats * bytes_of(DType::f32), *backend_);
      }
      continuation_.emplace(passes, model_.format(), *backend_);
    }
    const auto* words = reinterpret_cast<const std::int32_t*>(record.data());
    Computed computed{std::string(model_.network().input.vocabulary * sizeof(float), '\0')};
    continuation_->score_next({words + 1, static_cast<std::size_t>(*words)},
                              std::as_writable_bytes(std::span(computed.outputs)));
    return computed;
  }

  void write_weights() {
    model_.for_each_slice([&](const Slice& slice, std::span<const float> values) {
      backend_->write(slice.offset() * bytes_of(DType::f32), std::as_bytes(values));
    });
  }

  struct Pass {
    std::unique_ptr<Executable> executable;
    std::int64_t outputs_offset = 0;
  };

  Pass compile(const Program& program) {
    return {backend_->compile(program), program[program.result].offset};
  }

  /// One that has room for `rows_` of these.
  const Pass& pass_for(const Records& records) {
    const LengthClass length = LengthClass::of(records, rows_, !open_.gpu.empty());
    Pass& pass = passes_[length];
    if (pass.executable) return pass;
    const graph::Graph& graph = *model_.network().graph;
    const std::int64_t rows = std::ssize(rows_);
    pass = compile(
        compile_forward(graph, rows, length.tokens(rows, rows * graph.longest_row())).program);
    return pass;
  }

  void start_device() {
    if (open_.gpu.empty()) {
      backend_ = make_cpu_backend(*communicator_, open_.threads);
      return;
    }
    const auto fell_back = [this](const Notice& notice) {
      channel_.send(encode(FellBack{notice}));
    };
    // As in training, so that the libraries choose the same plans.
    const std::int64_t workspace =
        model_.preprocessing().language
            ? kMatmulWorkspace
            : gpu_workspace_for(
                  compile_forward(*model_.network().graph, model_.rows_at_once()).program)
                  .most;
    backend_ = make_cuda_backend(*communicator_, {.uuid = open_.gpu,
                                                  .cublas = open_.cublas,
                                                  .cudnn = open_.cudnn,
                                                  .tf32 = open_.tf32,
                                                  .resident = false,
                                                  .workspace_bytes = workspace,
                                                  .fell_back = fell_back});
  }

  void prepare(std::int64_t wanted) {
    wanted_ = wanted;
    std::int64_t rows = wanted;
    while (!try_to_compile(rows)) rows = (rows + 1) / 2;
    write_weights();
    if (rows == wanted) return;
    channel_.send(encode(FellBack{
        {.cause = "out_of_memory",
         .message = fmt::format("the device has no room for {} rows, so they go {} at a time",
                                format_count(wanted), format_count(rows)),
         .remedy = "end what else uses the device's memory"}}));
  }

  /// False if fewer rows might fit in memory.
  bool try_to_compile(std::int64_t rows) {
    const ForwardPass pass = compile_forward(*model_.network().graph, rows);
    passes_.clear();
    try {
      backend_->allocate(pass.arena_bytes);
      passes_[{}] = compile(pass.program);
    } catch (const Error& error) {
      if (error.fault() != Fault::missing_resource || rows == 1) throw;
      return false;
    }
    rows_.resize(static_cast<std::size_t>(rows));
    return true;
  }

  const OpenModel& open_;
  Channel& channel_;
  StoredModel model_;
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Backend> backend_;
  std::map<LengthClass, Pass> passes_;
  std::optional<Continuation> continuation_;
  std::int64_t wanted_ = 0;
  std::vector<std::uint32_t> rows_;
};

/// The models of a weights file. Each takes its place on the device when it is first asked.
struct LoadedFile {
  LoadedFile(OpenModel opened, Channel& channel) : open(std::move(opened)) {
    for (const SafetensorsFile& member : members_of(SafetensorsFile(open.weights, open.where)))
      models.emplace_back(member, open, channel);
  }

  OpenModel open;
  std::deque<LoadedModel> models;
};

void check_version(const OpenModel& open) {
  if (open.version == version()) return;
  throw Error(
      {.fault = Fault::missing_resource,
       .cause = fmt::format("gpurun-trainer is {}, but gpurun is {}", version(), open.version),
       .remedy = "install both from the same release"});
}

void serve(Channel& channel, std::optional<LoadedFile>& engine) {
  // Input may pause for any time. This process ends with gpurun, which holds the deadlines.
  while (!channel.ended()) {
    std::vector<pollfd> watched;
    channel.watch(watched);
    wait_for(watched, std::chrono::minutes(1));
    for (Frame& frame : channel.exchange()) {
      if (frame.holds<OpenModel>()) {
        auto open = decode<OpenModel>(std::move(frame));
        check_version(open);
        engine.emplace(std::move(open), channel);
      } else if (engine) {
        const auto request = decode<Compute>(std::move(frame));
        channel.send(encode(engine->models.at(request.member).compute(request)));
      }
    }
  }
}

}  // namespace

int serve_predictions() {
  Channel channel{Descriptor(STDIN_FILENO)};
  std::optional<LoadedFile> engine;
  std::vector<Diagnosis> failure;
  try {
    serve(channel, engine);
    return 0;
  } catch (const Error& error) {
    failure = error.diagnoses();
  } catch (const std::bad_alloc&) {
    failure = {{.fault = Fault::missing_resource,
                .cause = "the host's memory ran out",
                .remedy = "free some memory"}};
  } catch (const std::exception& error) {
    failure = {{.cause = error.what()}};
  }
  channel.send(encode(Failed{failure}));
  channel.flush(kLastWordsTimeout);
  // After a device fault, releasing anything could block for ever.
  std::_Exit(exit_code(failure.front().fault));
}

}  // namespace gpurun
