#include "runner/job/data_overrides.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/core/error.h"
#include "common/schema/set.h"
#include "common/spec/sections.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

using schema::Node;

constexpr auto kDialectKeys =
    std::to_array<std::string_view>({"columns", "missing", "sheet", "delimiter", "decimal",
                                     "encoding", "header", "skip_rows", "date_order"});

/// Without `allowed`, every key but `train` is.
DataSpec read_sets(const std::vector<std::string>& sets,
                   std::span<const std::string_view> allowed) {
  if (sets.empty()) return {};
  Node document = Node::map();
  for (const std::string& set : sets) {
    const std::size_t start = set.find('.') + 1;
    const std::string key = set.substr(start, set.find_first_of(".=", start) - start);
    if (!set.starts_with("data.") || key == "train" ||
        (!allowed.empty() && std::ranges::count(allowed, key) == 0)) {
      throw Error({Fault::invalid_job, "--set " + set, "this command does not take that key",
                   allowed.empty()
                       ? "it takes the keys of `data`, other than `train`, and of `model`"
                       : fmt::format("it takes data.{}", fmt::join(allowed, ", data."))});
    }
    schema::apply_set(document, set);
  }
  Node data = *document.find("data");
  data.add("train", Node::string("/"));  // The section cannot do without.
  schema::Reader reader(std::filesystem::current_path());
  DataSpec spec;
  data_section().read_as("data", data, spec, reader);
  reader.finish();
  spec.train = {};
  return spec;
}

}  // namespace

DataSpec read_data_overrides(const std::vector<std::string>& sets) { return read_sets(sets, {}); }

ModelSpec take_model_overrides(std::vector<std::string>& sets) {
  Node document = Node::map();
  const auto is_of_model = [](const std::string& set) { return set.starts_with("model."); };
  for (const std::string& set : sets) {
    if (is_of_model(set)) schema::apply_set(document, set);
  }
  ModelSpec spec;
  if (std::erase_if(sets, is_of_model) == 0) return spec;
  schema::Reader reader(std::filesystem::current_path());
  model_section().read_as("model", *document.find("model"), spec, reader);
  reader.finish();
  return spec;
}

DataSpec read_dialect(const std::vector<std::string>& sets) {
  return read_sets(sets, kDialectKeys);
}

}  // namespace gpurun
