#pragma once

#include <limits>
#include <variant>

#include "plumb/data/tokenizer.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/subwords.h"
#include "tokenizer/words.h"

namespace plumb {

/// What a tokenizer.json says, in the order in which it applies.
struct TokenizerFile {
  static constexpr size_t max_bytes = size_t{32} << 20;

  /// Throws InputError, with the cause alone.
  static TokenizerFile parse(std::string_view json);

  AddedTokens raw_tokens{};
  BertNormalizer normalizer{};
  AddedTokens normalized_tokens{};
  /// For byte pairs, which come with the ByteLevel pre-tokenizer. Word pieces come with BERT's.
  bool add_prefix_space = false, use_regex = true;
  std::variant<BytePairs, WordPieces> model;
  int64_t max_length = std::numeric_limits<int64_t>::max();
  bool truncates_left = false;
  /// The template's tokens around a text.
  std::vector<int32_t> before{}, after{};
  std::optional<Padding> padding{};
};

}  // namespace plumb
