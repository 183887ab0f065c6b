#include "plumb/data/tokenizer.h"

#include "readers.h"
#include "text/strings.h"
#include "text/utf8.h"
#include "tokenizer/tokenizer_file.h"

namespace plumb {
namespace {

constexpr size_t max_word_bytes = size_t{16} << 20;
constexpr size_t max_remembered_words = 1 << 18, max_remembered_bytes = 32;

void require_utf8(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!take_character(rest))
      throw InputError(fmt::format("the text is not UTF-8 at byte {}", text.size() - rest.size() - 1));
  }
}

}  // namespace

struct Tokenizer::Pipeline {
  TokenizerFile file;
  std::unordered_map<std::string, std::vector<int32_t>> remembered{};

  void add_word(std::string_view word, std::vector<int32_t>& ids) {
    const auto encode = [&](std::vector<int32_t>& into) {
      std::visit([&](const auto& model) { model.encode(word, into); }, file.model);
    };
    if (word.size() > max_word_bytes)
      throw InputError(fmt::format("a word may have at most {} MiB", max_word_bytes >> 20));
    if (word.size() > max_remembered_bytes) return encode(ids);
    if (remembered.size() == max_remembered_words) remembered.clear();
    const auto [entry, is_new] = remembered.try_emplace(std::string(word));
    if (is_new) encode(entry->second);
    ids.insert(ids.end(), entry->second.begin(), entry->second.end());
  }

  /// Of normalized text with no added token.
  void add_words(std::string_view text, std::vector<int32_t>& ids) {
    std::string spaced;
    if (file.add_prefix_space && !text.starts_with(' ')) text = spaced.append(" ").append(text);
    const bool of_bytes = std::holds_alternative<BytePairs>(file.model);
    if (of_bytes && !file.use_regex) return add_word(text, ids);
    while (!text.empty()) add_word(of_bytes ? take_gpt2_word(text) : take_bert_word(text), ids);
  }
};

Tokenizer Tokenizer::read(const std::filesystem::path& path) {
  const DecodedText json = read_text_file(path, TokenizerFile::max_bytes, "UTF-8");
  return naming(path, [&] { return Tokenizer(json.text); });
}

Tokenizer::Tokenizer(std::string_view json) : pipeline_(new Pipeline{TokenizerFile::parse(json)}) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::optional<Padding> Tokenizer::padding() const { return pipeline_->file.padding; }

std::vector<int32_t> Tokenizer::encode(std::string_view text, std::optional<int64_t> length) {
  require_utf8(text);
  const TokenizerFile& file = pipeline_->file;
  std::vector<int32_t> ids;
  file.raw_tokens.split(text, ids, [&](std::string_view piece) {
    std::string normalized;
    if (file.normalizer.changes()) piece = normalized = file.normalizer(piece);
    file.normalized_tokens.split(piece, ids,
                                 [&](std::string_view plain) { pipeline_->add_words(plain, ids); });
  });
  if (length) {
    const int64_t most = std::min(*length, file.max_length);
    const int64_t special = std::ssize(file.before) + std::ssize(file.after);
    if (most <= special) {
      throw InputError(fmt::format("a length of {} leaves no room for a text beside the tokenizer's {}", most,
                                   counted(special, "special token")));
    }
    const int64_t spare = std::max<int64_t>(std::ssize(ids) - (most - special), 0);
    const auto first = file.truncates_left ? ids.begin() : ids.end() - spare;
    ids.erase(first, first + spare);
  }
  ids.insert(ids.begin(), file.before.begin(), file.before.end());
  ids.insert(ids.end(), file.after.begin(), file.after.end());
  return ids;
}

}  // namespace plumb
