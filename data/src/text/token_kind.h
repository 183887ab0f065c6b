#pragma once

#include "plumb/data/dataset.h"

namespace plumb {

/// What texts are cut into. Empty if a tokenizer does that.
std::optional<TokenKind> token_kind(const DataOptions& options);

/// Throws InputError, naming `path`, if that does not suit the model or its saved weights.
void check_token_kind(const std::filesystem::path& path, const DataOptions& options);

}  // namespace plumb
