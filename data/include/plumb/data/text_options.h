#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace plumb {

/// What a language model is given as labels: the next token at each place, or the ids themselves if it
/// shifts them.
enum class TokenLabels : uint8_t { next, same };

/// How texts feed an imported model.
struct TextOptions {
  /// A tokenizer.json. Without one, texts are cut into the words of a Vocabulary.
  std::filesystem::path tokenizer{};
  /// Without it, texts cannot feed a model that has a label for each token.
  std::optional<TokenLabels> token_labels{};
};

}  // namespace plumb
