#include "common/protocol/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "common/core/error.h"

namespace gpurun {
namespace {

bool is_utf8(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return true;
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

template <typename T>
void transfer_plain(Json& node, T& value, bool reading) {
  if (reading) {
    node.get_to(value);
  } else {
    node = value;
  }
}

}  // namespace

void Fields::write(Frame& frame, const std::function<void(Fields)>& visit) {
  Json body = Json::object();
  visit(Fields(body, frame.payload, false));
  frame.body = body.dump();
}

void Fields::read(Frame& frame, const std::function<void(Fields)>& visit) {
  try {
    Json body = Json::parse(frame.body);
    visit(Fields(body, frame.payload, true));
  } catch (const Json::exception& error) {
    throw Error({.fault = Fault::internal,
                 .cause = fmt::format("cannot read a '{}' message: {}", frame.kind, error.what()),
                 .remedy = "install gpurun and gpurun-trainer from the same release"});
  }
}

// A member that the sender left out reads as null, which only an optional accepts.
Fields Fields::member(std::string_view key) const {
  return {(*node_)[std::string(key)], *payload_, reading_};
}

Fields Fields::next_member(std::string_view& keys) const {
  keys.remove_prefix(keys.find_first_not_of(", "));
  const std::string_view key = keys.substr(0, keys.find(','));
  keys.remove_prefix(key.size());
  return member(key);
}

Fields Fields::element(std::size_t index) const { return {node_->at(index), *payload_, reading_}; }

std::size_t Fields::list(std::size_t size) const {
  if (!reading_) *node_ = Json::array_t(size);
  return node_->get_ref<Json::array_t&>().size();
}

bool Fields::is_null() const { return node_->is_null(); }

void Fields::transfer(bool& value) const { transfer_plain(*node_, value, reading_); }

void Fields::transfer(std::int64_t& value) const { transfer_plain(*node_, value, reading_); }

void Fields::transfer(int& value) const { transfer_plain(*node_, value, reading_); }

// JSON has no NaN or infinity, so those travel as text.
void Fields::transfer(double& value) const {
  if (reading_ && node_->is_string()) {
    value = std::strtod(node_->get_ref<std::string&>().c_str(), nullptr);
  } else if (!reading_ && !std::isfinite(value)) {
    *node_ = std::to_string(value);
  } else {
    transfer_plain(*node_, value, reading_);
  }
}

// JSON text is UTF-8, so other bytes, as in an old file name, travel as a list of numbers.
void Fields::transfer(std::string& value) const {
  if (reading_ ? node_->is_array() : !is_utf8(value)) {
    std::vector<unsigned char> bytes(value.begin(), value.end());
    transfer_plain(*node_, bytes, reading_);
    value.assign(bytes.begin(), bytes.end());
  } else {
    transfer_plain(*node_, value, reading_);
  }
}

void Fields::transfer(std::filesystem::path& value) const {
  std::string text = value.string();
  transfer(text);
  value = text;
}

}  // namespace gpurun
