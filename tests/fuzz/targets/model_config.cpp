// A published model's config.json and, after a line's end, its preprocessor_config.json.
#include "tests/fuzz/target.h"
#include "trainer/graph/compiler.h"
#include "trainer/pretrained/pretrained_network.h"

namespace gpurun::fuzz {
namespace {

void read_model_config(std::string_view bytes) {
  const std::size_t end = std::min(bytes.find('\n'), bytes.size());
  const ModelDescription description{.source = "model",
                                     .config = std::string(bytes.substr(0, end)),
                                     .processor = std::string(bytes.substr(end))};
  const Shape input = pretrained_input(description).shape;
  const RecordFormat format{.values = input.count() + (input.packed ? 1 : 0)};
  const Network network = make_pretrained_network(description, input, format, {.count = 3});
  ensure(compile_forward(*network.graph, 1).arena_bytes > 0, "a model that is accepted compiles");
}

}  // namespace

Target model_config_target() {
  const std::string blocks = R"("num_hidden_layers":1,"hidden_size":8,"num_attention_heads":2,)";
  const std::string text =
      blocks + R"("max_position_embeddings":9,"pad_token_id":1,"hidden_act":"relu",)";
  const std::string image = blocks + R"("image_size":8,"patch_size":[4,4],"mlp_ratio":1.5,)";
  return {
      "model_config",
      read_model_config,
      {"{" + text + R"("model_type":"bert","classifier_dropout":0.5})",
       "{" + text + R"("model_type":"roberta","type_vocab_size":1})",
       R"({"model_type":"distilbert","n_layers":1,"dim":6,"n_heads":3,"dropout":0})",
       "{" + image + R"("model_type":"vit"})" + "\n" + R"({"size":8,"image_std":[1,2,3]})",
       "{" + image + R"("model_type":"dinov2"})" + "\n" +
           R"({"size":{"shortest_edge":14},"crop_size":12})",
       R"({"model_type":"resnet","depths":[1,1],"hidden_sizes":[4,8],"num_channels":1})" +
           std::string("\n") + R"({"size":9,"crop_pct":0.9})",
       R"({"architecture":"resnet18","model_args":{"layers":[1,1,1,1]},"pretrained_cfg":{"input_size":[3,9,9]}})"},
      {"null", "true", "-1", "0", "1e30", "16777216", "4096", "18446744073709551615", "[]", "{}",
       "[1]", "\"\""}};
}

}  // namespace gpurun::fuzz
