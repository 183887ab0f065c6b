#include "text/token_kind.h"

#include "readers.h"
#include "text/texts.h"

namespace plumb {
namespace {

std::optional<TokenKind> saved_token_kind(const DataOptions& options) {
  if (!options.encoding) return std::nullopt;
  if (options.encoding->reads_bytes) return TokenKind::bytes;
  if (!options.encoding->alphabet.empty()) return TokenKind::characters;
  return options.encoding->vocabulary ? std::optional(TokenKind::words) : std::nullopt;
}

}  // namespace

std::optional<TokenKind> token_kind(const DataOptions& options) {
  if (!options.texts.tokenizer.empty()) return std::nullopt;
  if (options.texts.tokens) return options.texts.tokens;
  if (const std::optional<TokenKind> saved = saved_token_kind(options)) return saved;
  // A model of bytes may have some special ids too, and no model of words gets by on so few.
  constexpr int64_t bytes = 256, most_for_bytes = 512;
  const int64_t ids = id_limit(options.format);
  if (!models_language(options.format) || ids > most_for_bytes) return TokenKind::words;
  return ids < bytes ? TokenKind::characters : TokenKind::bytes;
}

void check_token_kind(const fs::path& path, const DataOptions& options) {
  const auto name = [](TokenKind kind) { return token_kind_names[static_cast<size_t>(kind)]; };
  const std::optional<TokenKind> kind = token_kind(options), saved = saved_token_kind(options);
  if (!kind && options.texts.tokens) reject(path, "the model has a tokenizer, so leave out --tokens");
  if (!kind) return;
  if (saved && kind != saved)
    reject(path, "the weights were trained on {}, so leave out --tokens {}", name(*saved), name(*kind));
  if (kind != TokenKind::words && !models_language(options.format))
    reject(path, "only a language model reads {}, and this one has no label for each token", name(*kind));
}

}  // namespace plumb
