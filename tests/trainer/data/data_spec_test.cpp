#include "common/schema/emit.h"
#include "common/schema/parse.h"
#include "common/spec/sections.h"
#include "tests/trainer/data/data_fixture.h"

namespace gpurun {
namespace {

/// The section with these keys as a run would write it, or the error.
std::string rewritten(const std::string& keys) {
  try {
    schema::Reader reader("/");
    DataSpec spec;
    data_section().read_as("data", schema::parse("{train: a.csv, " + keys + "}", {"job.yaml"}),
                           spec, reader);
    reader.finish();
    return schema::to_flow_yaml(data_section().write(spec));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(DataKeys, PairsUnitsAndCropsAreWrittenOnlyIfTheyAreSet) {
  const struct {
    const char* keys;
    const char* written;
  } cases[] = {
      {"text: {column: [a]}", "text: {column: a, length: auto"},
      {"text: {column: [a, b]}", "text: {column: [a, b], length: auto"},
      {"text: {column: a, unit: word}", "text: {column: a, unit: word,"},
      {"text: {column: [a, b, c]}", "a column, or a list of two"},
      {"augment: {crop: 0.5}", "augment: {flip: false, shift: 0, crop: 0.5}"},
      {"augment: {flip: true, crop: none}", "augment: {flip: true, shift: 0}"},
      {"augment: {crop: 1}", "augment: none"},
      {"augment: {crop: 0}", "`data.augment.crop`"},
  };
  for (const auto& c : cases) EXPECT_TRUE(mentions(rewritten(c.keys), c.written));
}

}  // namespace
}  // namespace gpurun
