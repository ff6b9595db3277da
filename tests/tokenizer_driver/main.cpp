// Lets test_tokenizers.py compare the subword tokenizers with another library. It is not installed.
//
// usage: tokenizer-driver (tokenizer.json | vocab.txt) [SETTING=NUMBER]... <texts >results
//
// Each text is its size in bytes, a space and those bytes. Each result is a line of JSON with the
// ids, the type ids and, with `decode=1`, their text with and without special tokens. With
// `time=1` it prints only the seconds that loading and encoding took.
#include <fmt/core.h>

#include <chrono>
#include <future>
#include <iostream>
#include <map>

#include "common/core/files.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun {
namespace {

using Settings = std::map<std::string, std::size_t>;

SubwordTokenizer load(const std::filesystem::path& path) {
  const MappedFile file(path, Fault::invalid_data);
  if (path.extension() == ".json") return {file.text(), path};
  const MappedFile config(path.parent_path() / "tokenizer_config.json", Fault::invalid_data);
  return {tokenizer_json_from_vocab(file.text(), config.text(), path.parent_path()), path};
}

std::vector<std::string> read_texts() {
  std::vector<std::string> texts;
  for (std::streamsize size = 0; std::cin >> size;) {
    std::cin.ignore().read(texts.emplace_back(size, ' ').data(), size);
  }
  return texts;
}

std::string json_of(const std::vector<std::int32_t>& numbers) {
  std::string list;
  for (const std::int32_t number : numbers) list.append(std::to_string(number)).append(",");
  return "[" + list.substr(0, list.size() - 1) + "]";
}

std::string json_of(const std::string& text) {
  std::string result = "\"";
  for (const unsigned char byte : text) {
    if (byte < ' ' || byte == '"' || byte == '\\') {
      result += fmt::format("\\u{:04x}", byte);
    } else {
      result += static_cast<char>(byte);
    }
  }
  return result + '"';
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void run(const std::filesystem::path& path, const Settings& settings) {
  const std::vector<std::string> texts = read_texts();
  const auto start = std::chrono::steady_clock::now();
  const SubwordTokenizer tokenizer = load(path);
  const double loading = seconds_since(start);

  EncodeOptions options{.add_special_tokens = settings.at("add_special") != 0,
                        .match_special_tokens = settings.at("match_special") != 0};
  if (settings.contains("length")) options.max_length = settings.at("length");
  const bool pairs = settings.at("pairs") != 0;
  const std::size_t threads = settings.at("threads");
  std::vector<EncodedText> results(texts.size() / (pairs ? 2 : 1));
  std::vector<std::future<void>> tasks(threads);
  for (std::size_t thread = 0; thread < threads; ++thread) {
    tasks[thread] = std::async(std::launch::async, [&, thread] {
      for (std::size_t i = thread; i < results.size(); i += threads) {
        results[i] = pairs ? tokenizer.encode_pair(texts[2 * i], texts[2 * i + 1], options)
                           : tokenizer.encode(texts[i], options);
      }
    });
  }
  for (std::future<void>& task : tasks) task.get();

  if (settings.at("time") != 0) {
    fmt::print("[{},{}]\n", loading, seconds_since(start) - loading);
    return;
  }
  for (const EncodedText& result : results) {
    fmt::print("[{},{}", json_of(result.ids), json_of(result.type_ids));
    if (settings.at("decode") != 0) {
      fmt::print(",{},{}", json_of(tokenizer.decode(result.ids, false)),
                 json_of(tokenizer.decode(result.ids, true)));
    }
    fmt::print("]\n");
  }
}

}  // namespace
}  // namespace gpurun

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  std::ios::sync_with_stdio(false);
  gpurun::Settings settings{{"add_special", 1}, {"match_special", 1}, {"pairs", 0},
                            {"decode", 0},      {"threads", 3},       {"time", 0}};
  for (const std::string word : std::span(argv + 2, argv + argc)) {
    settings[word.substr(0, word.find('='))] = std::stoul(word.substr(word.find('=') + 1));
  }
  try {
    gpurun::run(argv[1], settings);
  } catch (const gpurun::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return exit_code(error.fault());
  }
  return 0;
}
