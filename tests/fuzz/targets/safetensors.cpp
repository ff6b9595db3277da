#include "trainer/state/safetensors.h"
#include "tests/trainer/state/tensor_files.h"

#include <cstring>

#include "tests/fuzz/target.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/state/model_metadata.h"

namespace gpurun::fuzz {
namespace {

constexpr std::size_t kLengthBytes = 8;

/// With variant 1 the header's length is set to fit, so that an edit of the header is not refused
/// for that alone. The header then ends at the first form feed.
void read_weights(std::string_view bytes) {
  const bool fitted = take_variant(bytes) == 1;
  std::string content(bytes);
  if (const std::size_t end = bytes.find('\f', kLengthBytes); fitted && end < bytes.size()) {
    const std::uint64_t length = end - kLengthBytes;
    std::memcpy(content.data(), &length, kLengthBytes);
    content.erase(end, 1);
  }
  const SafetensorsFile file(content, "model.safetensors");
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : file.entries()) {
    tensors.push_back({name, entry.shape, floats_of(file, name)});
  }
  const std::string written = write_safetensors(tensors, file.metadata());
  const SafetensorsFile again(written, "the copy");
  ensure(again.metadata() == file.metadata(), "metadata survives a copy");
  for (const NamedTensor& tensor : tensors) {
    ensure(floats_of(again, tensor.name) == tensor.values, "a tensor survives a copy");
  }
  if (const auto card = read_model_metadata(file)) {
    static_cast<void>(read_preprocessing(card->preprocessing, file.where()).format());
  }
}

std::string seed_of(const Preprocessing& preprocessing, const TargetInfo& target) {
  std::string file =
      write_safetensors({{"output.bias", {2}, {1, -2}}},
                        write_model_metadata({.hidden = {{.width = 9}},
                                              .output = {.width = target.outputs()},
                                              .input = preprocessing.input,
                                              .preprocessing = write_preprocessing(preprocessing),
                                              .target = target}));
  return '\1' + file.insert(file.size() - 2 * sizeof(float), "\f");
}

}  // namespace

Target safetensors_target() {
  const TargetInfo classes{.names = {"y"}, .classes = {"no", "yes"}};
  const TargetInfo number{.task = Task::regression, .names = {"y"}, .mean = {3}, .scale = {2}};
  const Preprocessing table{
      .input = {.channels = 4},
      .columns = {"x", "k", "y"},
      .features = {{.column = "x", .missing = {"-1"}, .encoder = NumberEncoder{.flagged = true}},
                   {.column = "k", .encoder = CategoryEncoder{{"a"}}}}};
  const Preprocessing text{
      .input = {.kind = ShapeKind::tokens, .width = 4, .vocabulary = 3},
      .encoding = Encoding::tokens16,
      .text = TextEncoder{.column = "x", .tokens = Dictionary(std::vector<std::string>{"a"})}};
  const Preprocessing image{.input = {ShapeKind::image, 2, 2, 3}, .encoding = Encoding::pixels};
  return {"safetensors",
          read_weights,
          {'\0' + write_safetensors({{"w", {2, 1}, {1, 2}}, {"b", {}, {3}}}, {{"format", "pt"}}),
           "\1 length "
           R"({"h":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},)"
           R"("b":{"dtype":"BF16","shape":[1,1],"data_offsets":[2,4]},)"
           R"("d":{"dtype":"F64","shape":[],"data_offsets":[4,12]},"__metadata__":null})"
           "\fabcdABCDEFGA",
           seed_of(table, number), seed_of(text, classes), seed_of(image, classes)},
          {"F32",       "F64",   "BF16",  "I64",        "null",
           "true",      "[]",    "{}",    "[[[[",       "-1",
           "0,",        "0.5",   "1e300", "4294967296", "18446744073709551615",
           R"(\u0000)", R"(\")", "date",  "sequence",   "__metadata__",
           "PK\3\4"}};
}

}  // namespace gpurun::fuzz
