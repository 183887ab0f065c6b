#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace plumb {

/// What a language model is given as labels: the next token at each place, or the ids themselves if it
/// shifts them.
enum class TokenLabels : uint8_t { next, same };

/// What texts are cut into where there is no tokenizer. Only a language model takes bytes or characters.
enum class TokenKind : uint8_t { words, bytes, characters };
inline constexpr std::array<std::string_view, 3> token_kind_names{"words", "bytes", "characters"};

/// How texts feed an imported model.
struct TextOptions {
  /// A tokenizer.json. Without one, texts are cut into `tokens`.
  std::filesystem::path tokenizer{};
  /// Without it, texts cannot feed a model that has a label for each token.
  std::optional<TokenLabels> token_labels{};
  /// By default those of any saved weights, or else what suits the model's number of ids.
  std::optional<TokenKind> tokens{};
  /// The share of bytes or characters that is held out for validation, if no other part is.
  double usual_validation = 0.1;
};

}  // namespace plumb
