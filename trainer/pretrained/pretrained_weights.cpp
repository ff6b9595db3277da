#include "trainer/pretrained/pretrained_weights.h"

#include <fmt/core.h>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/pages.h"
#include "common/text/escape.h"
#include "trainer/data/store/hash.h"
#include "trainer/pretrained/weights_index.h"

namespace gpurun {
namespace {

constexpr const char* kWeightsName = "model.safetensors";
constexpr const char* kIndexName = "model.safetensors.index.json";

[[noreturn]] void refuse_other_weights(ModelFiles& files) {
  for (const char* pickled : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (!files.has(pickled)) continue;
    throw Error({Fault::invalid_data, files.where(),
                 fmt::format("the model has only pickled weights ({}), which gpurun does not read, "
                             "since a pickle can run any code",
                             pickled),
                 "name a revision with safetensors, such as a conversion's @refs/pr/N; or, if you "
                 "trust the model, load it in Python, call save_pretrained and name that folder"});
  }
  throw Error({Fault::invalid_data, files.where(),
               fmt::format("the model has neither {} nor {}", kWeightsName, kIndexName),
               "name a model with safetensors weights, as save_pretrained writes them"});
}

/// The readers' remedies are for files that the user has made.
[[noreturn]] void refuse_damaged(const Error& error, const ModelFiles& files,
                                 const std::filesystem::path& path) {
  Diagnosis diagnosis = error.diagnoses().front();
  if (::access(path.c_str(), R_OK) == 0) diagnosis.remedy = files.remedy_for_damage(path);
  throw Error(diagnosis);
}

SafetensorsFile open_shard(const ModelFiles& files, const std::filesystem::path& path) {
  try {
    return SafetensorsFile(path);
  } catch (const Error& error) {
    refuse_damaged(error, files, path);
  }
}

}  // namespace

bool has_weights(ModelFiles& files) { return files.has(kWeightsName) || files.has(kIndexName); }

PretrainedWeights::PretrainedWeights(ModelFiles& files) : where_(files.where()) {
  const auto path = files.first_of({kWeightsName, kIndexName});
  if (!path) refuse_other_weights(files);
  if (path->filename() == kIndexName) {
    add_shards(files, *path);
    return;
  }
  shards_.push_back(open_shard(files, *path));
  for (const auto& [name, entry] : shards_.back().entries()) shard_of_[name] = 0;
}

void PretrainedWeights::add_shards(ModelFiles& files, const std::filesystem::path& index) {
  std::map<std::string, std::string> listed;
  try {
    listed = read_weights_index(MappedFile(index, Fault::invalid_data).text(), index.string());
  } catch (const Error& error) {
    refuse_damaged(error, files, index);
  }
  std::map<std::string, std::size_t> opened;
  for (const auto& [name, shard] : listed) {
    const auto [entry, is_new] = opened.emplace(shard, shards_.size());
    if (is_new) shards_.push_back(open_shard(files, files.get(shard)));
    if (!shards_[entry->second].entries().contains(name)) {
      throw Error({Fault::invalid_data, index.string(),
                   fmt::format("the index puts tensor {} in {}, which does not hold it",
                               escape(name), escape(shard)),
                   "use an index and shards that were saved together"});
    }
    shard_of_[name] = entry->second;
  }
}

std::vector<std::string> PretrainedWeights::names() const {
  std::vector<std::string> all;
  all.reserve(shard_of_.size());
  for (const auto& [name, shard] : shard_of_) all.push_back(name);
  return all;
}

const std::vector<std::int64_t>& PretrainedWeights::shape(const std::string& name) const {
  read(name, 0, {});  // This refuses a shape that the file has no values for.
  return shard_with(name).entries().at(name).shape;
}

void PretrainedWeights::read(const std::string& name, std::int64_t first,
                             std::span<float> values) const {
  shard_with(name).read(name, first, values, SafetensorsFile::Integers::converted);
}

std::string PretrainedWeights::digest() const {
  Hash hash;
  for (const auto& [name, shard] : shard_of_) {
    const std::span<const std::byte> bytes = shards_[shard].entries().at(name).bytes;
    hash.add(name);
    hash.add_bytes(bytes);
    drop_pages(bytes);
  }
  return hash.digest();
}

const SafetensorsFile& PretrainedWeights::shard_with(const std::string& name) const {
  const auto found = shard_of_.find(name);
  if (found == shard_of_.end()) {
    throw Error({Fault::invalid_data, where_, "the weights have no tensor " + escape(name),
                 "use weights and a config.json that were saved together"});
  }
  return shards_[found->second];
}

}  // namespace gpurun
