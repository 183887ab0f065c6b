#include "data/src/text_and_tables.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

#include "data/src/text/word_vectors.h"
#include "plumb/data/decode_text.h"
#include "plumb/data/tokenizer.h"
#include "target.h"

namespace plumb::fuzz {
namespace {

void gather_some(const std::shared_ptr<const Dataset>& part) {
  if (!part) return;
  const std::array<int64_t, 2> ends{0, part->size() - 1};
  const Batch batch = part->make_batch(2);
  part->gather(ends, {}, batch);
  if (batch.input.dtype() == DType::float32)
    expect(std::ranges::all_of(batch.input.data(), [](float value) { return std::isfinite(value); }),
           "inputs are finite");
}

Data read_and_gather(const std::filesystem::path& path, const DataOptions& options) {
  Data data = load_csv(path, options);
  for (const auto& part : {data.train, data.validation, data.test, data.forecast}) gather_some(part);
  expect(std::ssize(data.test_names) == (data.test ? data.test->size() : 0), "each test sample has a name");
  return data;
}

const SampleFormat series_format{.input = {2, 1}, .target = {1}}, table_format{.input = {1}, .target = {1}};

/// Trains on the file, as it were, and then predicts on it. The first byte chooses the workload, and the
/// second options.
void read_csv(std::string_view bytes) {
  if (bytes.size() < 2) return;
  const std::array<SampleFormat, 4> formats{{series_format,
                                             table_format,
                                             {.input = {1}, .classes = 2},
                                             {.input = {3}, .vocabulary = 9, .classes = 2}}};
  const auto choices = static_cast<unsigned char>(bytes[1]);
  DataOptions options{.format = formats[bytes[0] & 3], .validation = (choices & 1) * 0.2};
  options.table.gaps = static_cast<Gaps>(choices >> 1 & 1);
  options.table.repeats = static_cast<Repeats>(choices >> 2 & 3);
  if ((choices & 16) != 0) options.table.date_order = DateOrder::dmy;
  if ((choices & 32) != 0) options.table.totals = TotalsRows::skip;
  if ((choices & 64) != 0) options.table.header = choices >> 7;
  const std::filesystem::path path = put("data.csv", bytes.substr(2));
  options.encoding = Encoding::from_metadata(read_and_gather(path, options).encoding.to_metadata());
  options.test_only = true;
  read_and_gather(path, options);
}

std::string rows(std::string_view pattern) {
  std::string text;
  for (int row = 10; row < 18; ++row) text += fmt::format(fmt::runtime(pattern), row, row % 2);
  return text;
}

std::string german_series() {
  return "sep=;\nTitel\n\nDatum;Zeit;target;Art\n" + rows("{0}.07.2014;0:30;{0},5;a{1}\n");
}

Seeds csv_seeds() {
  const std::string table = "id,size,colour,label\n" + rows("{0},(${0}.5e1),caf\xE9{1},{1}\n") + ",NA,,1\n";
  return {"0 time,value\r\n" + rows("2014-07-01T{0}:30:00+01:00,\"1,0{0}.5\"\r\n") + "Total,1\r\n",
          "0 " + german_series(),
          "0 \uFEFFmonth\ty\n" + rows("Jan 31, 20{0}\t{1}%\n"),
          "0 time|y\n" + rows("14049504{0}|{1}\n"),
          "0 time;y\n" + rows("Tue, 1st Jul 2014 12:{0}:00.5 PM GMT-0400;−1,23,4{0}.5\n"),
          "0 time,y\n" + rows("201407{0}T003000Z,{1}\n"),
          "1 " + table,
          "2 " + table,
          "3 text,label\n" + rows("\"It's \"\"{0}\"\",\nnaïve<br />\",c{1}\n")};
}

void read_words(std::string_view bytes) {
  const std::string text = decode_text(std::string(bytes)).text;
  std::vector<std::string> words;
  try {
    words = tokenize(text);
  } catch (const InputError&) {
    expect(false, "decoded text is UTF-8");
  }
  std::unordered_map<std::string, int64_t> counts;
  for (const std::string& word : words) ++counts[word];
  const Vocabulary vocabulary = Vocabulary::most_frequent(counts, 20);
  expect(Vocabulary::from_text(vocabulary.text()).size() == vocabulary.size(), "a vocabulary reads back");
}

Seeds words_seeds() {
  return {"It’s A cafe\u0301,<br />don't 😀\r\n", "caf\xE9 \x93noir\x94",
          std::string("\xFF\xFEh\0\x3D\xD8\0\xDE", 8)};
}

void read_vectors(std::string_view bytes) {
  std::vector<std::string> notices;
  const WordVectors vectors(put("vectors.txt", bytes), {"the"}, notices);
  expect(vectors.find("the").empty() || std::ssize(vectors.find("the")) == vectors.features(),
         "a vector is whole");
}

Seeds vectors_seeds() { return {"the 0.1 -2e-3\n. . . 1 2\nThe 3 4\n", "2 1\r\nthe\t1\r\nof\t2 \r\n"}; }

Seeds encoding_seeds() {
  const Data data = load_csv(put("series.csv", german_series()), {.format = series_format});
  Encoding encoding = data.encoding;
  encoding.classes = {"a", "b"};
  std::string text;
  for (const auto& [key, value] : encoding.to_metadata()) text += fmt::format("{}={}\n", key, value);
  return {text, text + "plumb_vocabulary=a b c\nplumb_text_column=text\n"};
}

/// Each line is KEY=VALUE. Whatever is accepted must be safe to apply to a file.
void read_encoding(std::string_view bytes) {
  Metadata metadata;
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    metadata[std::string(line.substr(0, line.find('=')))] = line.substr(line.find('=') + 1);
    bytes.remove_prefix(std::min(line.size() + 1, bytes.size()));
  }
  const Encoding encoding = Encoding::from_metadata(Encoding::from_metadata(metadata).to_metadata());
  static const std::filesystem::path path = put("series.csv", german_series());
  read_and_gather(
      path,
      {.format = encoding.series ? series_format : table_format, .encoding = encoding, .test_only = true});
}

/// A tokenizer.json, a zero byte, and a text.
void read_tokenizer(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  Tokenizer tokenizer(bytes.substr(0, end));
  const std::string_view text = bytes.substr(std::min(end + 1, bytes.size()));
  const std::vector<int32_t> ids = tokenizer.encode(text);
  expect(std::ranges::all_of(ids, [](int32_t id) { return id >= 0; }), "ids are not negative");
  expect(tokenizer.encode(text) == ids, "remembered words give the same ids");
  expect(tokenizer.encode(text, 5).size() <= 5, "a text is truncated");
}

Seeds tokenizer_seeds() {
  const std::string text = '\0' + std::string("aab <m>  It's Café한 東\n ab<s>");
  const std::string shared = R"({"added_tokens": [
    {"id": 7, "content": "<m>", "normalized": true, "lstrip": true, "rstrip": true, "single_word": true},
    {"id": 8, "content": "<s>", "normalized": false}],
    "truncation": {"direction": "Left", "max_length": 9},
    "padding": {"direction": "Right", "pad_id": 0, "pad_type_id": 0},)";
  return {shared + R"("pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true, "use_regex": true},
    "post_processor": {"type": "Sequence", "processors": [
      {"type": "ByteLevel"}, {"type": "RobertaProcessing", "cls": ["<s>", 8], "sep": ["<s>", 8]}]},
    "model": {"type": "BPE", "unk_token": "?", "fuse_unk": true, "ignore_merges": false,
      "vocab": {"?": 0, "a": 1, "b": 2, "Ġ": 3, "ab": 4, "Ġab": 5}, "merges": [["a", "b"], "Ġ ab"]}})" +
              text,
          shared + R"("normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [8]}}, "single": [
      {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]},
    "model": {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##",
      "max_input_chars_per_word": 9, "vocab": {"?": 0, "a": 1, "##a": 2, "##b": 3, "cafe": 4}}})" +
              text};
}

const Target csv("csv", read_csv, csv_seeds);
const Target words("words", read_words, words_seeds);
const Target vectors("word-vectors", read_vectors, vectors_seeds);
const Target tokenizer("tokenizer", read_tokenizer, tokenizer_seeds);
const Target encoding("encoding", read_encoding, encoding_seeds);

}  // namespace
}  // namespace plumb::fuzz
