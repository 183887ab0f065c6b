#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "plumb/core/files.h"
#include "plumb/data/tokenizer.h"

namespace plumb::cli {

void data_tokenize(const TokenizeOptions& options) {
  Tokenizer tokenizer = Tokenizer::read(options.tokenizer);
  std::vector<std::string> texts;
  try {
    nlohmann::json::parse(read_file(options.texts)).get_to(texts);
  } catch (const nlohmann::json::exception&) {
    throw InputError(options.texts + ": it must be a JSON list of strings");
  }
  for (const std::string& text : texts)
    fmt::print("[{}]\n", fmt::join(tokenizer.encode(text, options.length), ", "));
}

}  // namespace plumb::cli
