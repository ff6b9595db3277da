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

namespace gpurun {

PredictionSession::PredictionSession(const std::filesystem::path& model, InputRequest request,
                                     Predictor::Options options, Console& console)
    : console_(console),
      quiet_(options.quiet),
      path_(find_weights(model, console)),
      file_(path_, Fault::invalid_data),
      model_(SafetensorsFile(file_.text(), path_.string())),
      predictor_(model_, file_.text(), path_.string(), options, console),
      request_(std::move(request)) {
  if (model_.preprocessing().language) {
    refuse_data(path_.string(), "this is a language model",
                "use `gpurun generate`; a job's `data.test` gives its loss on other texts");
  }
  if (!quiet_) console_.print(fmt::format("Model: {}\n", escape(display_path(path_).string())));
  request_.threads = predictor_.threads();
  input_ = open_input(model_, request_);
  predictor_.expect(input_->known_rows());
}

void PredictionSession::tell_notices() {
  const std::vector<Notice> notices = input_->take_notices();
  if (!quiet_ && !notices.empty()) console_.print(describe_notices(notices));
  for (const Notice& warning : input_->take_warnings()) console_.warn(warning);
}

std::int64_t PredictionSession::run(const Consumer& consume, bool show_progress) {
  const std::int64_t most = predictor_.chunk_rows();
  const std::int64_t known = input_->known_rows();
  std::int64_t rows = 0;
  tell_notices();
  for (bool more = true; more;) {
    Chunk chunk;
    std::exception_ptr refusal;
    try {
      more = input_->read(chunk, most);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
    if (chunk.rows > 0 && !consume(chunk, predictor_.compute(chunk.inputs))) break;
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
