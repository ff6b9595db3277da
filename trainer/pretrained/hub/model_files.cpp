#include "trainer/pretrained/hub/model_files.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/error.h"
#include "common/core/paths.h"
#include "common/text/escape.h"
#include "trainer/pretrained/hub/names.h"
#include "trainer/pretrained/hub/repository.h"

namespace gpurun {

ModelFiles::ModelFiles(const std::string& source, hub::OnProgress on_progress,
                       const hub::Settings& settings)
    : where_(escape(source)) {
  if (source.find('\0') == std::string::npos && is_folder(source)) {
    folder_ = std::filesystem::absolute(source);
    return;
  }
  if (path_exists(source)) {
    throw Error({Fault::invalid_job, where_, "this is a file, not a model's folder",
                 "name the folder that holds config.json and the weights"});
  }
  const std::optional<hub::ModelName> name = hub::parse_model_name(source);
  if (!name) {
    throw Error({Fault::invalid_job, where_,
                 "this is neither a folder nor the name of a model on the hub",
                 "check the path, or write owner/name or owner/name@revision, as in "
                 "distilbert/distilbert-base-uncased"});
  }
  repository_ = std::make_unique<hub::Repository>(*name, where_, settings, std::move(on_progress));
  folder_ = repository_->snapshot();
}

ModelFiles::ModelFiles(ModelFiles&&) noexcept = default;
ModelFiles& ModelFiles::operator=(ModelFiles&&) noexcept = default;
ModelFiles::~ModelFiles() = default;

std::string ModelFiles::pinned() const {
  if (!repository_) return folder_.string();
  return repository_->name().repository + '@' + repository_->commit();
}

std::filesystem::path ModelFiles::get(const std::string& name) {
  if (const auto path = fetch(name, true)) return *path;
  throw Error({Fault::invalid_data, where_, "the model has no file " + escape(name),
               repository_ ? "name a model that was published for transformers or timm"
                           : "copy all of the model's files into this folder"});
}

std::optional<std::filesystem::path> ModelFiles::first_of(const std::vector<std::string>& names) {
  const std::size_t remarks = repository_ ? repository_->remarks().size() : 0;
  // A later one that is cached will do without a network. Only if none is must the hub answer.
  for (const bool needed : {false, true}) {
    if (needed && repository_) repository_->remarks().resize(remarks);
    for (const std::string& name : names) {
      if (auto path = fetch(name, needed)) return path;
    }
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> ModelFiles::find(const std::string& name) {
  return fetch(name, false);
}

bool ModelFiles::has(const std::string& name) {
  return path_exists(path_of(name)) || (repository_ && repository_->look_up(name, false));
}

std::vector<hub::Remark> ModelFiles::finish() const {
  if (!repository_) return {};
  repository_->finish();
  return repository_->remarks();
}

std::string ModelFiles::remedy_for_damage(const std::filesystem::path& file) const {
  if (!repository_) return "copy the file again; in a clone of the model, run `git lfs pull`";
  std::error_code error;
  const std::filesystem::path blob = std::filesystem::canonical(file, error);
  return fmt::format("remove {}, and it is fetched again; if that does not help, use another model",
                     shell_quote((error ? file : blob).string()));
}

std::filesystem::path ModelFiles::path_of(const std::string& name) const {
  if (!hub::is_inner_path(name)) {
    throw Error({Fault::invalid_data, where_,
                 fmt::format("`{}` is not the name of a file within the model", escape(name)),
                 "use another model"});
  }
  return folder_ / name;
}

std::optional<std::filesystem::path> ModelFiles::fetch(const std::string& name, bool needed) {
  std::filesystem::path path = path_of(name);
  if (path_exists(path)) return path;
  const auto remote = repository_ ? repository_->look_up(name, needed) : std::nullopt;
  if (!remote) return std::nullopt;
  repository_->download(*remote);
  return path;
}

}  // namespace gpurun
