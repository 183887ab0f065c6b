#include "text/texts.h"

#include <cmath>

#include "imported_format.h"
#include "plumb/core/random.h"
#include "readers.h"
#include "text/spelled_texts.h"
#include "text/strings.h"
#include "text/windows.h"
#include "text/word_vectors.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// For each word of a corpus, the ids that stand for it.
using Spellings = std::vector<std::vector<int32_t>>;

Vocabulary learn_vocabulary(const Texts& texts, int64_t size) {
  const std::vector<std::string>& words = texts.corpus.words();
  std::vector<int64_t> counts(words.size());
  for (const int64_t index : texts.split.train) {
    for (const int32_t word : texts.corpus.text(index)) ++counts[word];
  }
  std::unordered_map<std::string, int64_t> seen;
  for (size_t word = 0; word < words.size(); ++word) {
    if (counts[word] > 0) seen[words[word]] = counts[word];
  }
  return Vocabulary::most_frequent(seen, size);
}

/// GloVe has "do" and "n't", but no "don't".
std::vector<std::string> split_contraction(const std::string& word) {
  size_t cut = word.rfind('\'');
  if (cut == std::string::npos) return {word};
  if (word.size() > 3 && word.ends_with("n't")) cut = word.size() - 3;
  return {word.substr(0, cut), word.substr(cut)};
}

/// Rows for words that have no vector are random, with the spread of the others. Padding's is zero.
Tensor start_embedding(const Vocabulary& vocabulary, const Corpus& corpus, const DataOptions& options,
                       Data& data) {
  std::unordered_set<std::string> known;
  for (const std::string& word : corpus.words()) {
    if (vocabulary.id(word) != Vocabulary::unknown_id) known.insert(word);
  }
  const WordVectors vectors(options.word_vectors, known, data.notices, options.text_encoding);
  std::vector<std::span<const float>> rows(options.format.vocabulary);
  double squares = 0;
  int64_t found = 0;
  for (const std::string& word : corpus.words()) {
    if (vectors.find(word).empty()) continue;
    rows[vocabulary.id(word)] = vectors.find(word);
    for (const double value : vectors.find(word)) squares += value * value;
    ++found;
  }
  if (found == 0) reject(options.word_vectors, "it has a vector for none of the words of the texts");
  data.notices.push_back(fmt::format("{}: it starts the embedding of {} of the vocabulary's {} words",
                                     options.word_vectors.string(), found, known.size()));

  const int64_t features = vectors.features();
  const double spread = std::min(std::sqrt(squares / static_cast<double>(found * features)), 1.0);
  Tensor embedding = Tensor::zeros({options.format.vocabulary, features});
  Random random(/*seed=*/0);
  for (int64_t id = Vocabulary::unknown_id; id < options.format.vocabulary; ++id) {
    const std::span<float> row = embedding.data().subspan(id * features, features);
    if (rows[id].empty())
      std::ranges::generate(row, [&] { return static_cast<float>(spread * random.normal()); });
    std::ranges::copy(rows[id], row.begin());
  }
  return embedding;
}

Spellings spell_with_vocabulary(const fs::path& path, const Texts& texts, const DataOptions& options,
                                Data& data) {
  const bool saved = options.encoding && options.encoding->vocabulary;
  if (!saved && texts.split.train.empty())
    reject(path,
           "the weights have no saved vocabulary, and there is no training part here to build one from");
  const Vocabulary& vocabulary = data.encoding.vocabulary.emplace(
      saved ? *options.encoding->vocabulary : learn_vocabulary(texts, id_limit(options.format)));
  if (!options.word_vectors.empty() && !options.test_only)
    data.embedding = start_embedding(vocabulary, texts.corpus, options, data);
  Spellings spellings;
  for (const std::string& word : texts.corpus.words()) spellings.push_back({vocabulary.id(word)});
  return spellings;
}

/// Makes `table`, with a row for each id. That of an unknown word is zero.
Spellings spell_with_vectors(const Corpus& corpus, const DataOptions& options, Data& data, Tensor& table) {
  std::unordered_set<std::string> wanted(corpus.words().begin(), corpus.words().end());
  for (const std::string& word : corpus.words()) {
    for (std::string& piece : split_contraction(word)) wanted.insert(std::move(piece));
  }
  const WordVectors vectors(options.word_vectors, wanted, data.notices, options.text_encoding);
  const std::string saved = options.encoding ? options.encoding->word_vectors : "";
  if (!saved.empty() && !saved.ends_with(" " + vectors.fingerprint()))
    reject(options.word_vectors,
           "these are not the vectors that the weights were trained on; give --word-vectors {}",
           in_quotes(saved.substr(0, saved.rfind(' '))));
  data.encoding.word_vectors = options.word_vectors.filename().string() + " " + vectors.fingerprint();
  data.format.input = options.format.input.with(1, vectors.features());

  std::vector<float> rows(Vocabulary::first_word_id * vectors.features());
  Spellings spellings;
  for (const std::string& word : corpus.words()) {
    std::vector<int32_t>& ids = spellings.emplace_back();
    for (const std::string& piece :
         vectors.find(word).empty() ? split_contraction(word) : std::vector{word}) {
      const std::span<const float> vector = vectors.find(piece);
      ids.push_back(vector.empty() ? Vocabulary::unknown_id
                                   : static_cast<int32_t>(rows.size() / vector.size()));
      rows.insert(rows.end(), vector.begin(), vector.end());
    }
  }
  table = Tensor::from({std::ssize(rows) / vectors.features(), vectors.features()}, rows);
  return spellings;
}

/// Weights of reading 1 learnt the pieces of words that are now whole. Empty if these texts have none.
std::string changed_words(const Corpus& corpus, const Spellings& spellings, const DataOptions& options) {
  if (!options.encoding || options.encoding->version > 1) return "";
  std::vector<std::string> changed;
  for (const int32_t word : corpus.marked()) {
    // Fixed vectors may well have the whole word, which the model never saw.
    if (options.format.vocabulary == 0 || spellings[word][0] == Vocabulary::unknown_id)
      changed.push_back(corpus.words()[word]);
  }
  if (changed.empty()) return "";
  return fmt::format(
      "the weights are from an earlier Plumb, which cut words at their marks. These are now whole, so the "
      "model does not know them and predicts otherwise than it did; train it again without --weights: {}",
      in_quotes(changed));
}

void encode_words(const fs::path& path, const Texts& texts, const DataOptions& options, Data& data) {
  if (texts.corpus.words().empty()) reject(path, "its texts have no words");
  Tensor vectors;
  const Spellings spellings = options.format.vocabulary > 0
                                  ? spell_with_vocabulary(path, texts, options, data)
                                  : spell_with_vectors(texts.corpus, options, data, vectors);
  int64_t words = 0, unknown = 0, empty = 0, cut = 0;
  std::vector<int32_t> ids;
  const auto ids_of = [&](int64_t index) {
    ids.clear();
    for (const int32_t word : texts.corpus.text(index))
      ids.insert(ids.end(), spellings[word].begin(), spellings[word].end());
    words += std::ssize(ids);
    unknown += std::ranges::count(ids, Vocabulary::unknown_id);
    empty += ids.empty() ? 1 : 0;
    cut += std::ssize(ids) > data.format.input[0] ? 1 : 0;
    return std::span<const int32_t>(ids);
  };
  make_text_sets(texts, options, {.vectors = vectors}, ids_of, data);
  data.fingerprint = fingerprint_of(texts, data, vectors).text();

  if (vectors.defined() && unknown == words)
    reject(options.word_vectors, "it has a vector for none of the words of the texts");
  const auto notice = [&](const std::string& text) { data.notices.push_back(path.string() + ": " + text); };
  if (const std::string changed = changed_words(texts.corpus, spellings, options); !changed.empty())
    notice(changed);
  if (unknown > 0) {
    notice(fmt::format("{:.1f}% of its words {}",
                       100.0 * static_cast<double>(unknown) / static_cast<double>(words),
                       vectors.defined() ? "have no vector, and are zeros" : "are not in the vocabulary"));
  }
  if (cut > 0 && !models_language(options.format))
    notice(
        fmt::format("kept only the last {} words of {}", data.format.input[0], counted(cut, "longer text")));
  if (empty > 0) notice(fmt::format("found no words in {}", counted(empty, "text")));
}

void encode_tokens(const fs::path& path, const Texts& texts, const std::optional<Padding>& padding,
                   const DataOptions& options, Data& data) {
  const int64_t time = options.format.input[0];
  const auto check_id = [&](int64_t id) {
    if (id < id_limit(options.format)) return;
    reject(options.texts.tokenizer, "it gives the id {}, but the model knows only ids below {}", id,
           id_limit(options.format));
  };
  int64_t padded = 0;
  const auto ids_of = [&](int64_t index) {
    const std::span<const int32_t> ids = texts.corpus.text(index);
    if (!ids.empty()) check_id(std::ranges::max(ids));
    padded += std::ssize(ids) < time ? 1 : 0;
    return ids;
  };
  const TextSet::Options how{.padding = padding.value_or(Padding())};
  make_text_sets(texts, options, how, ids_of, data);
  if (padded > 0 && !padding) {
    reject(
        path,
        "it has {} shorter than {} tokens, and the tokenizer has no padding token; give it one in the model "
        "file, as with tokenizer.pad_token = tokenizer.eos_token, and import that again",
        counted(padded, "text"), time);
  }
  if (padded > 0) check_id(how.padding.id);
  Fingerprint fingerprint = fingerprint_of(texts, data, {});
  fingerprint.add(std::array<int64_t, 2>{how.padding.id, how.padding.left ? 1 : 0});
  data.fingerprint = fingerprint.text();
  if (const int64_t full = texts.corpus.size() - padded; full > 0 && !models_language(options.format)) {
    data.notices.push_back(fmt::format("{}: the model's {} tokens are filled by {}, and any more are cut off",
                                       path.string(), time, counted(full, "text")));
  }
}

/// What only an imported model can get wrong.
void check_imported_text_format(const fs::path& path, const DataOptions& options) {
  const SampleFormat& format = options.format;
  const bool has_tokenizer = !options.texts.tokenizer.empty();
  const auto follows_from_ids = [&](const InputFormat& other) {
    return other.shape == format.input && (other.name == mask_name || other.name == token_types_name);
  };
  if (!std::ranges::all_of(format.other_inputs, follows_from_ids)) {
    reject(path,
           "it holds texts, which can feed the ids and after them {} and {}, but the model takes {}; give "
           "arrays of those names",
           mask_name, token_types_name, input_names(format));
  }
  if (!format.other_inputs.empty() && !has_tokenizer) {
    reject(path, "it holds texts, and the model takes {}, so its model file must give a \"tokenizer\"",
           input_names(format));
  }
  if (format.vocabulary == 0 && has_tokenizer)
    reject(path, "it holds texts, but the model's first input is not token ids; give arrays");
  if (format.vocabulary > 0 && !options.word_vectors.empty())
    reject(path, "an imported model's embedding starts from its own weights, so leave out --word-vectors");
  if (format.labels.rank() == 0) return;
  if (format.vocabulary == 0 || format.labels != format.input) require_plain_format(path, "texts", format);
  if (!options.texts.token_labels) {
    reject(path,
           "it holds texts, but the model is not known to predict the next token; if it does, put "
           "\"token_labels\": \"next\" or \"same\" in the workload file, and otherwise give arrays named {} "
           "and {}",
           input_names(format), in_quotes(format.target_name));
  }
}

}  // namespace

int64_t id_limit(const SampleFormat& format) {
  return format.labels.rank() > 0 ? std::min(format.vocabulary, format.classes) : format.vocabulary;
}

Fingerprint fingerprint_of(const Texts& texts, const Data& data, const Tensor& vectors) {
  Fingerprint fingerprint;
  for (const std::string& word : texts.corpus.words()) fingerprint.add(word);
  for (int64_t index = 0; index < texts.corpus.size(); ++index) fingerprint.add(texts.corpus.text(index));
  for (const std::string& name : data.encoding.classes) fingerprint.add(name);
  for (const auto* numbers : {&texts.labels, &texts.split.validation, &texts.split.test})
    fingerprint.add(*numbers);
  for (const Tensor* values : {&vectors, &data.embedding}) {
    if (values->defined()) fingerprint.add(values->data());
  }
  return fingerprint;
}

void make_text_sets(const Texts& texts, const DataOptions& options, TextSet::Options how,
                    const std::function<std::span<const int32_t>(int64_t)>& ids_of, Data& data) {
  const bool windows = models_language(options.format);
  how.labelled = windows ? options.format.has_target : !texts.labels.empty();
  how.gives_lengths = !options.imported;
  const auto part = [&](const std::vector<int64_t>& indices) -> std::shared_ptr<const Dataset> {
    if (indices.empty()) return nullptr;
    auto set = std::make_shared<TextSet>(data.format, how);
    for (const int64_t index : indices) {
      const std::span<const int32_t> ids = ids_of(index);
      windows ? set->add_window(ids) : set->add(ids, texts.labels.empty() ? 0 : texts.labels[index]);
    }
    return set;
  };
  if (!options.test_only) {
    data.train = part(texts.split.train);
    data.validation = part(texts.split.validation);
  }
  data.test = part(texts.split.test);
}

bool models_language(const SampleFormat& format) {
  return format.vocabulary > 0 && (!format.has_target || (format.labels.rank() > 0 && !format.is_binary()));
}

bool takes_texts(const DataOptions& options) {
  return options.format.vocabulary > 0 || !options.word_vectors.empty() || !options.table.text.empty() ||
         (options.encoding && !options.encoding->word_vectors.empty());
}

void check_text_format(const fs::path& path, const DataOptions& options) {
  const SampleFormat& format = options.format;
  const Encoding* saved = options.encoding ? &*options.encoding : nullptr;
  if (format.input.rank() != (format.vocabulary > 0 ? 1 : 2)) {
    reject(path,
           "it holds texts, but the workload takes numbers of shape {}; it must start with an embedding, or "
           "take [time, features] from --word-vectors",
           format.input.text());
  }
  if (options.imported) check_imported_text_format(path, options);
  check_token_kind(path, options);
  if (format.classes == 0 && !models_language(format))
    reject(path, "texts can only be classified, but the workload predicts numbers (as with the loss mse)");
  if (format.vocabulary == 0 && options.word_vectors.empty()) {
    const std::string name =
        saved != nullptr ? saved->word_vectors.substr(0, saved->word_vectors.rfind(' ')) : "";
    reject(path, "it holds texts, and the workload has no embedding, so it needs --word-vectors {}",
           name.empty() ? "FILE, such as glove.6B.50d.txt"
                        : in_quotes(name) + ", on which the weights were trained");
  }
  if (format.vocabulary > 0 && format.vocabulary <= Vocabulary::first_word_id &&
      token_kind(options) == TokenKind::words) {
    reject(path, "the workload's vocabulary of {} leaves no id for a word: 0 is padding and 1 is unknown",
           format.vocabulary);
  }
  if (saved != nullptr && saved->vocabulary && saved->vocabulary->size() > format.vocabulary) {
    reject(path, "the saved vocabulary has {} ids, but the workload's embedding has {}",
           saved->vocabulary->size(), format.vocabulary);
  }
  if (!options.normalization.empty() || !options.augmentation.empty())
    reject(path, "it holds texts, but the workload asks to normalise or augment images");
}

TextCutter::TextCutter(const DataOptions& options) : options_(options), kind_(token_kind(options)) {
  if (!options.texts.tokenizer.empty()) tokenizer_ = Tokenizer::read(options.texts.tokenizer);
}

void TextCutter::add(std::string_view text, Corpus& corpus, bool has_neighbours) {
  if (kind_ == TokenKind::words) return corpus.add(text);
  if (kind_) return corpus.add(spell_out(text, *kind_, has_neighbours));
  const SampleFormat& format = options_.format;
  corpus.add(
      tokenizer_->encode(text, models_language(format) ? std::nullopt : std::optional(format.input[0])));
}

void TextCutter::encode(const fs::path& path, Texts texts, Data& data) const {
  if (!data.encoding.classes.empty()) data.format.classes = std::ssize(data.encoding.classes);
  std::optional<Alphabet> alphabet;
  if (kind_ == TokenKind::characters) alphabet = alphabet_for(path, texts, options_, data);
  if (models_language(options_.format)) texts = cut_into_windows(path, texts, options_, data.notices);
  if (tokenizer_) {
    encode_tokens(path, texts, tokenizer_->padding(), options_, data);
  } else if (alphabet) {
    encode_characters(path, texts, *alphabet, options_, data);
  } else if (kind_ == TokenKind::bytes) {
    encode_bytes(path, texts, options_, data);
  } else {
    encode_words(path, texts, options_, data);
  }
}

}  // namespace plumb
