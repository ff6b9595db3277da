#include "common/schema/parse.h"
#include "common/schema/section.h"
#include "common/spec/sections.h"

namespace gpurun {
namespace {

const schema::Type<Experiment>& experiment_type() {
  static const auto type = schema::Section<Experiment>()
                               .key("data", &Experiment::data, data_section(), "")
                               .key("model", &Experiment::model, model_section(), "")
                               .key("train", &Experiment::train, train_section(), "")
                               .type();
  return type;
}

}  // namespace

std::string write_experiment(const Experiment& experiment) {
  return schema::to_json(experiment_type().write(experiment));
}

Experiment read_experiment(std::string_view text, const std::string& where) {
  schema::Reader reader;
  Experiment experiment;
  experiment_type().read_as("", schema::parse(text, {.name = where}), experiment, reader);
  reader.finish();
  experiment.places = {.file = where, .by_key = reader.places()};
  return experiment;
}

}  // namespace gpurun
