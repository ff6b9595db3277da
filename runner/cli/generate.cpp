#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/job/run_folder.h"
#include "runner/predict/find_model.h"
#include "runner/predict/generator.h"
#include "runner/predict/output_file.h"
#include "runner/report/preparation_view.h"
#include "trainer/data/refuse.h"
#include "trainer/pretrained/hub/names.h"
#include "trainer/pretrained/pretrained_model.h"

namespace gpurun {
namespace {

/// A folder with a config.json, or a name on the hub that is no path here.
bool is_published(const std::filesystem::path& model) {
  if (path_exists(model) || path_exists("runs" / model)) return path_exists(model / "config.json");
  return !model.string().starts_with("runs/") && model.extension() != ".safetensors" &&
         hub::parse_model_name(model.string());
}

/// Each line that is typed is a turn, or without a chat a prompt of its own.
void converse(const LanguageEncoder& language, bool chats, std::int64_t context, Console& console,
              const std::function<std::string(std::vector<std::int32_t>)>& answer) {
  std::vector<ChatMessage> messages;
  while (true) {
    console.print("> ");
    console.flush();
    std::string line;
    if (!std::getline(std::cin, line)) break;
    if (line.empty()) continue;
    messages.push_back({"user", line});
    // Whole turns are forgotten, so that the template's opening stays, and an answer has room.
    while (chats && messages.size() > 1 &&
           std::ssize(language.encode_chat(messages)) > context / 4 * 3)
      messages.erase(messages.begin(), messages.begin() + 2);
    messages.push_back({"assistant", answer(chats ? language.encode_chat(messages)
                                                  : language.encode_prompt(line))});
  }
  console.print("\n");
}

}  // namespace

int generate_command(const GenerateArguments& arguments, Console& console) {
  const std::filesystem::path& name = arguments.common.model;
  const bool quiet = arguments.common.quiet;
  PreparationView view(console);
  PreparationContext context;
  if (!quiet) context.progressed = [&](const PreparationProgress& now) { view.progressed(now); };
  const bool published = is_published(name);
  const std::string where = (published ? name : find_weights(name, console)).string();
  const std::string header =
      published ? weights_file_for(PretrainedModel(where, true, context, {})) : "";
  const MappedFile file = published ? MappedFile() : MappedFile(where, Fault::invalid_data);
  const std::string_view weights = published ? header : file.text();
  const StoredModel model(SafetensorsFile(weights, where), context);
  const std::optional<LanguageEncoder>& language = model.preprocessing().language;
  if (!language)
    refuse_data(where, "this is no language model, so it cannot generate text",
                "use `gpurun predict`");
  console.show_status("");
  if (!quiet) console.print(fmt::format("Model: {}\n", escape(display_path(where).string())));

  Predictor predictor({&model, 1}, weights, where, predictor_options(arguments.common), console);
  Generator generator(model, predictor, {arguments.temperature, arguments.top_p, arguments.seed},
                      arguments.max_tokens, console);
  OutputFile output("", [](const std::filesystem::path&) { return false; });
  const auto write = [&](std::string_view text) {
    console.flush();
    return output.write(output.is_terminal() ? escape_lines(std::string(text)) : std::string(text));
  };
  const auto answer = [&](std::vector<std::int32_t> ids) {
    const Generator::Answer made = generator.answer(std::move(ids), write);
    write("\n");
    if (!quiet && made.tokens > 1) {
      console.print(fmt::format("{}, at {:.1f} a second{}\n", pluralize(made.tokens, "token"),
                                static_cast<double>(made.tokens - 1) / made.seconds,
                                made.ended ? "" : "; --max-tokens allows more"));
    }
    return made.text;
  };

  const bool chats = language->chats() && !arguments.raw;
  if (!arguments.prompt && ::isatty(STDIN_FILENO) != 0) {
    converse(*language, chats, model.network().input.width, console, answer);
    return 0;
  }
  std::string prompt = arguments.prompt.value_or("");
  // The end of the last line is the pipe's, and no part of the prompt.
  for (std::string line; !arguments.prompt && std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    prompt += line + '\n';
  }
  if (!arguments.prompt && !prompt.empty()) prompt.pop_back();
  answer(chats ? language->encode_chat({{"user", prompt}}) : language->encode_prompt(prompt));
  return 0;
}

}  // namespace gpurun
