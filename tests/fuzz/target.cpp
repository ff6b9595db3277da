#include "tests/fuzz/target.h"

#include <zlib.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "common/core/error.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun::fuzz {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() {
    std::string name = fs::temp_directory_path() / "gpurun-fuzz-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_errno(name, "make it");
    folder = name;
    ::setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  fs::path folder;
};

const fs::path& scratch_folder() {
  static const Scratch scratch;
  return scratch.folder;
}

template <typename Value>
Value value_at(std::span<const std::byte> record, std::int64_t index) {
  Value value{};
  std::memcpy(&value, record.data() + index * sizeof value, sizeof value);
  return value;
}

void check_record(const Dataset& dataset, std::span<const std::byte> record) {
  const RecordFormat& format = dataset.train.format;
  for (std::int64_t i = 0; i < format.values && format.encoding != Encoding::pixels; ++i) {
    if (format.encoding == Encoding::floats) {
      ensure(std::isfinite(value_at<float>(record, i)), "an input is finite");
      continue;
    }
    std::int32_t id = format.encoding == Encoding::tokens16 ? value_at<std::uint16_t>(record, i)
                                                            : value_at<std::int32_t>(record, i);
    if (format.encoding == Encoding::packed && i == 0) {
      ensure(id >= 1 && id < format.values, "a row's tokens fit its record");
      continue;
    }
    if (format.encoding == Encoding::packed) id &= ~kMarked;
    ensure(id >= 0 && id < dataset.input.vocabulary, "a token is in the vocabulary");
  }
  for (std::int64_t i = 0; i < format.slots; ++i) {
    const auto slot = value_at<std::int32_t>(record, format.values + i);
    ensure(slot == -1 || (slot >= format.values && slot < format.width), "a slot is in its row");
  }
}

void check_records(const Dataset& dataset, const Records& records) {
  const std::int64_t size = records.format.input_bytes();
  for (std::int64_t row = 0; row < records.rows; ++row) {
    check_record(dataset, records.inputs.subspan(row * size, size));
  }
  if (dataset.target.task == Task::regression) {
    for (const float number : records.numbers()) {
      ensure(std::isfinite(number), "a target is finite");
    }
    return;
  }
  for (const std::int32_t id : records.classes()) {
    ensure(id >= 0 && id < dataset.target.outputs(), "a class is known");
  }
}

}  // namespace

std::vector<Target> all_targets() {
  return {table_target(),       job_target(),     npy_target(),           idx_target(),
          safetensors_target(), image_target(),   weights_index_target(), hub_response_target(),
          tokenizer_target(),   vocab_target(),   model_config_target(),  chat_template_target(),
          json_table_target(),  workbook_target()};
}

bool accepts(const Target& target, std::string_view bytes) {
  try {
    target.read(bytes);
    return true;
  } catch (const Error& error) {
    for (const Diagnosis& diagnosis : error.diagnoses()) {
      if (exit_code(diagnosis.fault) != 2 || diagnosis.where.empty() || diagnosis.cause.empty()) {
        throw;
      }
    }
    return false;
  }
}

fs::path scratch_file(std::string_view name, std::string_view bytes) {
  fs::path path = scratch_folder() / name;
  // Some file systems flush a file that is rewritten in place.
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

unsigned take_variant(std::string_view& bytes) {
  if (bytes.empty()) return 0;
  const auto variant = static_cast<unsigned char>(bytes.front());
  bytes.remove_prefix(1);
  return variant;
}

std::string gzipped(std::string_view bytes) {
  std::string plain(bytes);
  std::string packed(2 * bytes.size() + 64, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_in = static_cast<uInt>(plain.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

void prepare_and_check(const DataRequest& request) {
  for (std::error_code error;
       const auto& entry : fs::directory_iterator(scratch_folder() / "gpurun", error)) {
    fs::remove(entry);
  }
  const Dataset dataset = prepare_dataset(request);
  ensure(dataset.train.rows > 0, "there is a row to train on");
  for (const Records* records : {&dataset.train, &dataset.validation, &dataset.test}) {
    check_records(dataset, *records);
  }
  try {
    ensure(read_preprocessing(dataset.preprocessing, "it").input == dataset.input,
           "the preprocessing describes the records");
  } catch (const Error& error) {
    ensure(false, std::string("the preprocessing can be read back: ") + error.what());
  }
}

}  // namespace gpurun::fuzz
