#include "text/spelled_texts.h"

#include "readers.h"
#include "text/strings.h"
#include "text/utf8.h"

namespace plumb {

std::vector<int32_t> spell_out(std::string_view text, TokenKind kind, bool has_neighbours) {
  // In a text such as text8, a line break would be a new character, and move every other's id.
  const bool ends_in_break = has_neighbours || text.find('\n') != std::string_view::npos;
  std::vector<int32_t> numbers;
  numbers.reserve(text.size() + 1);
  if (kind == TokenKind::bytes) {
    for (const unsigned char byte : text) numbers.push_back(byte);
  } else {
    while (!text.empty()) numbers.push_back(take_character(text).value_or(U'\uFFFD'));
  }
  if (ends_in_break && !numbers.empty() && numbers.back() != '\n') numbers.push_back('\n');
  return numbers;
}

void encode_bytes(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                  Data& data) {
  const auto ids_of = [&](int64_t index) {
    const std::span<const int32_t> bytes = texts.corpus.text(index);
    if (const int32_t highest = std::ranges::max(bytes); highest >= id_limit(options.format)) {
      reject(path,
             "it has the byte {}, but the model knows only ids below {}; give it 256, or use --tokens "
             "characters",
             highest, id_limit(options.format));
    }
    return bytes;
  };
  make_text_sets(texts, options, {}, ids_of, data);
  data.encoding.reads_bytes = true;
  data.fingerprint = fingerprint_of(texts, data, {}).text();
}

Alphabet alphabet_for(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                      Data& data) {
  const int64_t ids = id_limit(options.format);
  if (!options.encoding || options.encoding->alphabet.empty()) {
    Alphabet own = Alphabet::of(texts.corpus, ids);
    if (own.size() == ids) return own;
    // A character that is missing here would move the ids of all later ones.
    if (options.test_only && texts.split.train.empty()) {
      reject(path,
             "the weights have no saved alphabet, and its characters are not the model's {}; give a folder "
             "that has the training text as train.txt, and this as test.txt",
             ids);
    }
    data.notices.push_back(
        fmt::format("{}: its characters, sorted, take {} of the model's {} ids; weights that were trained "
                    "elsewhere must have numbered the same ones",
                    path.string(), own.size(), ids));
    return own;
  }
  Alphabet saved(options.encoding->alphabet);
  if (saved.size() > ids)
    reject(path, "the saved alphabet has {} characters, but the model has {} ids", saved.size(), ids);
  return saved;
}

void encode_characters(const std::filesystem::path& path, const Texts& texts, const Alphabet& alphabet,
                       const DataOptions& options, Data& data) {
  int64_t unknown = 0;
  std::string first_unknown;
  std::vector<int32_t> ids;
  const auto ids_of = [&](int64_t index) {
    ids.clear();
    for (const int32_t character : texts.corpus.text(index)) {
      if (ids.emplace_back(alphabet.id(character)) == alphabet.size() && unknown++ == 0)
        append_character(first_unknown, character);
    }
    return std::span<const int32_t>(ids);
  };
  make_text_sets(texts, options, {}, ids_of, data);
  if (unknown > 0 && alphabet.size() == id_limit(options.format)) {
    reject(path,
           "it has the character {}, which the weights were not trained on, and the model has no id to spare "
           "for it",
           in_quotes(first_unknown));
  }
  if (unknown > 0) {
    data.notices.push_back(fmt::format(
        "{}: {:.2g}% of its characters, such as {}, are not in the alphabet, and share the id {}",
        path.string(), 100.0 * static_cast<double>(unknown) / static_cast<double>(texts.corpus.length()),
        in_quotes(first_unknown), alphabet.size()));
  }
  data.encoding.alphabet = alphabet.text();
  Fingerprint fingerprint = fingerprint_of(texts, data, {});
  fingerprint.add(alphabet.text());
  data.fingerprint = fingerprint.text();
}

}  // namespace plumb
