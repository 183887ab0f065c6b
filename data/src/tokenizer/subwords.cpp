#include "tokenizer/subwords.h"

#include <fmt/core.h>
#include <queue>

#include "plumb/core/error.h"
#include "text/strings.h"
#include "text/utf8.h"

namespace plumb {
namespace {

uint64_t pair_key(int32_t left, int32_t right) { return static_cast<uint64_t>(left) << 32 | right; }

}  // namespace

BytePairs::BytePairs(TokenIds vocabulary, const Options& options)
    : vocabulary_(std::move(vocabulary)), options_(options) {
  int32_t stand_in = 256;
  for (int32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    append_character(spellings_[byte], printable ? byte : stand_in++);
    if (const auto found = vocabulary_.find(spellings_[byte]); found != vocabulary_.end())
      byte_ids_[byte] = found->second;
  }
}

void BytePairs::add_merge(const std::string& left, const std::string& right) {
  const auto id = [&](const std::string& token) {
    const auto found = vocabulary_.find(token);
    if (found == vocabulary_.end())
      throw InputError(
          fmt::format("merge {} needs {}, which the vocabulary lacks", ranks_, in_quotes(token)));
    return found->second;
  };
  const int32_t first = id(left), second = id(right);
  merges_[pair_key(first, second)] = {ranks_, id(left + right)};
  ++ranks_;
}

const BytePairs::Merge* BytePairs::merge_of(int32_t left, int32_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

/// A heap gives the pair of the lowest rank, leftmost first, so a word of n bytes takes n log n steps.
void BytePairs::merge(std::vector<int32_t>& symbols) const {
  constexpr int32_t gone = -1;
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<int32_t> before(count), after(count);
  // The rank, the place of the left symbol, and the merged id.
  using Candidate = std::array<int32_t, 3>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](int32_t place) {
    const bool is_pair = place >= 0 && symbols[place] != gone && after[place] < count;
    return is_pair ? merge_of(symbols[place], symbols[after[place]]) : nullptr;
  };
  const auto consider = [&](int32_t place) {
    if (const Merge* found = merge_at(place)) candidates.push({found->rank, place, found->id});
  };
  for (int32_t place = 0; place < count; ++place) {
    before[place] = place - 1;
    after[place] = place + 1;
    consider(place);
  }
  while (!candidates.empty()) {
    const auto [rank, place, id] = candidates.top();
    candidates.pop();
    if (const Merge* now = merge_at(place); now == nullptr || now->id != id) continue;
    symbols[place] = id;
    symbols[after[place]] = gone;
    after[place] = after[after[place]];
    if (after[place] < count) before[after[place]] = place;
    consider(before[place]);
    consider(place);
  }
  std::erase(symbols, gone);
}

void BytePairs::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (options_.ignore_merges) {
    std::string spelt;
    for (const unsigned char byte : word) spelt += spellings_[byte];
    if (const auto found = vocabulary_.find(spelt); found != vocabulary_.end())
      return ids.push_back(found->second);
  }
  std::vector<int32_t> symbols;
  bool after_unknown = false;
  for (const unsigned char byte : word) {
    const std::optional<int32_t>& id = byte_ids_[byte];
    if (id) symbols.push_back(*id);
    if (!id && options_.unknown && !(after_unknown && options_.fuse_unknown))
      symbols.push_back(*options_.unknown);
    after_unknown = !id;
  }
  merge(symbols);
  ids.insert(ids.end(), symbols.begin(), symbols.end());
}

WordPieces::WordPieces(const TokenIds& vocabulary, std::string_view continuing_prefix, int32_t unknown,
                       int64_t max_characters)
    : unknown_(unknown), max_characters_(max_characters) {
  std::vector<Prefixes::Token> starts, continuations;
  for (const auto& [token, id] : vocabulary) {
    starts.push_back({token, id});
    if (token.starts_with(continuing_prefix))
      continuations.push_back({token.substr(continuing_prefix.size()), id});
  }
  starts_ = Prefixes(std::move(starts));
  continuations_ = Prefixes(std::move(continuations));
}

void WordPieces::encode(std::string_view word, std::vector<int32_t>& ids) const {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  if (std::ranges::count_if(word, starts_character) > max_characters_) return ids.push_back(unknown_);
  for (const size_t first = ids.size(); !word.empty();) {
    const Prefixes::Token* piece = (ids.size() == first ? starts_ : continuations_).longest(word);
    if (piece == nullptr) {
      ids.resize(first);
      return ids.push_back(unknown_);
    }
    ids.push_back(piece->id);
    word.remove_prefix(piece->text.size());
  }
}

}  // namespace plumb
