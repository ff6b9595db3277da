#include "runner/predict/session.h"

#include <fmt/core.h>

#include <exception>
#include <utility>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/predict/find_model.h"
#include "runner/report/run_header.h"
#include "trainer/data/refuse.h"
#include "trainer/predict/average.h"

namespace gpurun {

PredictionSession::PredictionSession(const std::filesystem::path& model, InputRequest request,
                                     Predictor::Options options, Console& console)
    : console_(console),
      quiet_(options.quiet),
      path_(find_weights(model, console)),
      file_(path_, Fault::invalid_data),
      models_(open_models(SafetensorsFile(file_.text(), path_.string()))),
      predictor_(models_, file_.text(), path_.string(), std::move(options), console),
      request_(std::move(request)) {
  if (models_.front().preprocessing().language) {
    refuse_data(path_.string(), "this is a language model",
                "use `gpurun generate`; a job's `data.test` gives its loss on other texts");
  }
  if (!quiet_) {
    console_.print(fmt::format(
        "Model: {}{}\n", escape(display_path(path_).string()),
        models_.size() > 1 ? fmt::format(", the average of {} folds", models_.size()) : ""));
  }
  request_.threads = predictor_.threads();
  for (const StoredModel& one : models_) inputs_.push_back(open_input(one, request_));
  predictor_.expect(inputs_.front()->known_rows());
}

void PredictionSession::tell_notices() {
  const std::vector<Notice> notices = inputs_.front()->take_notices();
  if (!quiet_ && !notices.empty()) console_.print(describe_notices(notices));
  for (const Notice& warning : inputs_.front()->take_warnings()) console_.warn(warning);
}

std::vector<float> PredictionSession::outputs_for(const Chunk& chunk) {
  std::vector<std::string> records(inputs_.size());
  records.front() = chunk.inputs;
  for (std::size_t i = 1; i < inputs_.size(); ++i) {
    for (std::int64_t left = chunk.rows; left > 0;) {
      Chunk own;
      if (!inputs_[i]->read(own, left) && own.rows < left) {
        refuse_data(path_.string(), "its folds' models do not find the same rows in the input",
                    "give a file that does not change meanwhile, with a header");
      }
      records[i] += own.inputs;
      left -= own.rows;
    }
  }
  return predictor_.compute_average(records);
}

std::int64_t PredictionSession::run(const Consumer& consume, bool show_progress) {
  const std::int64_t most = predictor_.chunk_rows();
  const std::int64_t known = inputs_.front()->known_rows();
  std::int64_t rows = 0;
  tell_notices();
  for (bool more = true; more;) {
    Chunk chunk;
    std::exception_ptr refusal;
    try {
      more = inputs_.front()->read(chunk, most);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
    if (chunk.rows > 0 && !consume(chunk, outputs_for(chunk))) break;
    rows += chunk.rows;
    if (show_progress && !quiet_) {
      console_.show_status(rows < known ? format_count(rows) + " of " + pluralize(known, "row")
                                        : pluralize(rows, "row"));
    }
    tell_notices();
    if (refusal) std::rethrow_exception(refusal);
  }
  console_.show_status("");
  return rows;
}

}  // namespace gpurun
