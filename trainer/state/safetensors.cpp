#include "trainer/state/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "common/core/error.h"
#include "common/core/json.h"
#include "common/core/pages.h"
#include "common/core/units.h"
#include "trainer/state/dtypes.h"

namespace gpurun {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

/// The format's own limit.
constexpr std::uint64_t kMostHeaderBytes = 100'000'000;
/// A tensor takes about ten.
constexpr std::int64_t kMostHeaderValues = 1'000'000;

[[noreturn]] void refuse_file(const std::string& where, const std::string& cause,
                              const std::string& remedy = "copy or save the file again") {
  throw Error({.fault = Fault::invalid_data, .where = where, .cause = cause, .remedy = remedy});
}

template <typename T>
T value_at(std::span<const std::byte> bytes, std::size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

std::string_view header_of(std::string_view text, const std::string& where) {
  const std::string convert = "save a state_dict with safetensors.torch.save_file";
  if (text.starts_with("PK\3\4"))
    refuse_file(where, "this is a zip archive, such as torch.save writes, not a safetensors file",
                convert);
  if (text.size() < 10 || text[8] != '{')
    refuse_file(where, "this is not a safetensors file", convert);
  const auto length = value_at<std::uint64_t>(std::as_bytes(std::span(text)), 0);
  if (length > kMostHeaderBytes)
    refuse_file(where, "its header is longer than the limit of 100 MB");
  if (length > text.size() - 8) refuse_file(where, "the file ends inside its header");
  const std::string_view header = text.substr(8, length);
  if (!json_is_bounded(header, kMostHeaderValues)) {
    refuse_file(where, fmt::format("its header is beyond the limit of {} values and {} levels",
                                   format_count(kMostHeaderValues), kMostJsonLevels));
  }
  return header;
}

std::vector<std::int64_t> sizes_in(const nlohmann::json& list, const std::string& where) {
  const auto is_size = [](const nlohmann::json& json) {
    return json.is_number_unsigned() && json.get<std::uint64_t>() <= INT64_MAX;
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_size)) {
    refuse_file(where, "its header is damaged");
  }
  return list.get<std::vector<std::int64_t>>();
}

SafetensorsFile::Entry read_entry(const nlohmann::json& json, std::span<const std::byte> data,
                                  const std::string& name, const std::string& where) {
  const std::vector<std::int64_t> offsets = sizes_in(json.at("data_offsets"), where);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) refuse_file(where, "its header is damaged");
  if (offsets[1] > std::ssize(data)) {
    refuse_file(where, fmt::format("the file is cut short: it ends before tensor {} does", name));
  }
  return {.dtype = json.at("dtype").get<std::string>(),
          .shape = sizes_in(json.at("shape"), where),
          .bytes = data.subspan(offsets[0], offsets[1] - offsets[0])};
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : where_(path.string()), file_(path, Fault::invalid_data) {
  read_header(file_.text());
}

SafetensorsFile::SafetensorsFile(std::string_view bytes, std::string where)
    : where_(std::move(where)) {
  read_header(bytes);
}

void SafetensorsFile::read_header(std::string_view bytes) {
  const std::string_view header = header_of(bytes, where_);
  try {
    // Sorted, not ordered, JSON: finding a key among many must not take a scan.
    const auto json = nlohmann::json::parse(header);
    for (const auto& [name, value] : json.items()) {
      if (name != "__metadata__") {
        entries_[name] = read_entry(
            value, std::as_bytes(std::span(bytes)).subspan(8 + header.size()), name, where_);
      } else if (!value.is_null()) {
        metadata_ = value.get<Metadata>();
      }
    }
  } catch (const nlohmann::json::exception&) {
    refuse_file(where_, "its header is damaged");
  }
}

SafetensorsFile SafetensorsFile::part(std::string_view prefix) const {
  SafetensorsFile part;
  part.where_ = where_;
  part.file_ = file_;
  for (const auto& [key, value] : metadata_) {
    if (key.starts_with(prefix)) part.metadata_[key.substr(prefix.size())] = value;
    if (key.find('.') == std::string::npos) part.metadata_.try_emplace(key, value);
  }
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(prefix)) part.entries_[name.substr(prefix.size())] = entry;
  }
  return part;
}

void SafetensorsFile::read(const std::string& name, std::int64_t first, std::span<float> values,
                           Integers integers) const {
  const Entry& entry = entries_.at(name);
  const Dtype* dtype = dtype_named(entry.dtype);
  if (dtype == nullptr || (dtype->integer && integers == Integers::refused)) {
    refuse_file(where_,
                fmt::format("tensor {} holds {}, not floating-point numbers of 16 bits or more",
                            name, entry.dtype),
                "save it as float32");
  }
  const std::size_t width = dtype->width;
  auto expected = static_cast<double>(width);
  for (const std::int64_t axis : entry.shape) expected *= static_cast<double>(axis);
  if (expected != static_cast<double>(entry.bytes.size())) {
    refuse_file(where_, fmt::format("the {} of tensor {} do not match its shape",
                                    format_bytes(std::ssize(entry.bytes)), name));
  }

  ensure((first + values.size()) * width <= entry.bytes.size(), "a read lies within its tensor");
  const auto bytes = entry.bytes.subspan(first * width, values.size() * width);
  if (!dtype->convert(bytes.data(), values)) {
    refuse_file(where_, fmt::format("tensor {} holds NaN or infinity", name),
                "start from weights that were saved before their training diverged");
  }
  if (!file_.bytes().empty()) drop_pages(bytes);
}

std::string safetensors_header(const std::vector<TensorShape>& tensors, const Metadata& metadata) {
  Json json = {{"__metadata__", metadata}};
  std::size_t offset = 0;
  for (const auto& [name, shape, dtype] : tensors) {
    std::size_t bytes = dtype_named(dtype)->width;
    for (const std::int64_t axis : shape) bytes *= axis;
    json[name] = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string header = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.resize((header.size() + 7) / 8 * 8, ' ');  // So that the values are aligned.

  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

}  // namespace gpurun
