#pragma once

#include <array>
#include <unordered_map>

#include "tokenizer/prefixes.h"

// The two ways from a word to ids. Each appends them to `ids`.

namespace plumb {

using TokenIds = std::unordered_map<std::string, int32_t>;

/// Byte-pair encoding of a word's bytes, each of which the vocabulary spells as a printable character.
class BytePairs {
 public:
  struct Options {
    /// For a byte that the vocabulary lacks, which is otherwise dropped.
    std::optional<int32_t> unknown{};
    bool fuse_unknown = false;
    /// Whether a word that is a token needs no merges.
    bool ignore_merges = false;
  };

  BytePairs(TokenIds vocabulary, const Options& options);

  /// In the order of their ranks. Throws InputError unless both tokens and their join are in the vocabulary.
  void add_merge(const std::string& left, const std::string& right);
  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Merge {
    int32_t rank, id;
  };

  const Merge* merge_of(int32_t left, int32_t right) const;
  void merge(std::vector<int32_t>& symbols) const;

  TokenIds vocabulary_;
  Options options_;
  std::array<std::string, 256> spellings_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t ranks_ = 0;
};

/// The longest token first, and then the longest continuations. A word with no such pieces is unknown.
class WordPieces {
 public:
  WordPieces(const TokenIds& vocabulary, std::string_view continuing_prefix, int32_t unknown,
             int64_t max_characters);

  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  Prefixes starts_, continuations_;
  int32_t unknown_;
  int64_t max_characters_;
};

}  // namespace plumb
