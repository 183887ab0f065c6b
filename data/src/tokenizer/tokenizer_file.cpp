#include "tokenizer/tokenizer_file.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "plumb/core/error.h"
#include "text/strings.h"

// Nothing here copies or prints a JSON value, since those recurse, and a file may nest to any depth.

namespace plumb {
namespace {

using Json = nlohmann::json;

constexpr size_t max_template_tokens = 256;

[[noreturn]] void refuse_part(const std::string& part) {
  throw InputError(fmt::format(
      "it has {}, and Plumb reads only byte-level BPE (GPT-2, RoBERTa) and WordPiece (BERT); tokenize the "
      "texts yourself, and give them as arrays",
      part));
}

/// Null if it is missing.
const Json& member(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object.at(key) : null;
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }
const Json::array_t& items_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }
const std::string& type_of(const Json& part) { return text_of(part.at("type")); }

bool flag_of(const Json& object, const char* key, bool otherwise) {
  const Json& value = member(object, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

int64_t count_of(const Json& value) {
  if (!value.is_number_unsigned()) throw InputError("it is damaged: an id or a length is not a whole number");
  return static_cast<int64_t>(std::min<uint64_t>(value.get<uint64_t>(), std::numeric_limits<int64_t>::max()));
}

int32_t id_of(const Json& value) {
  const int64_t id = count_of(value);
  if (id > std::numeric_limits<int32_t>::max()) throw InputError("an id must be below 2^31");
  return static_cast<int32_t>(id);
}

bool is_left(const Json& part) {
  const Json& direction = member(part, "direction");
  if (direction.is_null() || text_of(direction) == "Right") return false;
  if (text_of(direction) != "Left") refuse_part("the direction " + in_quotes(text_of(direction)));
  return true;
}

void check_token_length(const std::string& token) {
  if (token.size() > Prefixes::max_bytes)
    throw InputError(
        fmt::format("the token {} has more than {} bytes", in_quotes(token), Prefixes::max_bytes));
}

int32_t unknown_id(const Json& model, const TokenIds& vocabulary) {
  const auto found = vocabulary.find(text_of(model.at("unk_token")));
  if (found == vocabulary.end()) throw InputError("its vocabulary lacks its unk_token");
  return found->second;
}

BytePairs read_byte_pairs(const Json& model, TokenIds vocabulary) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member(model, key).is_null() && !text_of(model.at(key)).empty())
      refuse_part(fmt::format("BPE with {}", key));
  }
  if (!member(model, "dropout").is_null() && model.at("dropout").get<double>() != 0)
    refuse_part("BPE with dropout");
  if (flag_of(model, "byte_fallback", false)) refuse_part("BPE with byte_fallback");
  BytePairs::Options options{.fuse_unknown = flag_of(model, "fuse_unk", false),
                             .ignore_merges = flag_of(model, "ignore_merges", false)};
  if (!member(model, "unk_token").is_null()) options.unknown = unknown_id(model, vocabulary);
  BytePairs pairs(std::move(vocabulary), options);
  for (const Json& merge : items_of(model.at("merges"))) {
    if (merge.is_string()) {
      const std::string& both = text_of(merge);
      const size_t space = both.find(' ');
      if (space == std::string::npos) throw InputError("it is damaged: a merge is not a pair");
      pairs.add_merge(both.substr(0, space), both.substr(space + 1));
    } else {
      pairs.add_merge(text_of(merge.at(0)), text_of(merge.at(1)));
    }
  }
  return pairs;
}

std::variant<BytePairs, WordPieces> read_model(const Json& model, const Json& pre_tokenizer) {
  const std::string& type = type_of(model);
  if (type != "BPE" && type != "WordPiece") refuse_part("the model " + in_quotes(type));
  if (pre_tokenizer.is_null()) refuse_part(type + " with no pre-tokenizer");
  if (type_of(pre_tokenizer) != (type == "BPE" ? "ByteLevel" : "BertPreTokenizer"))
    refuse_part(type + " with the pre-tokenizer " + in_quotes(type_of(pre_tokenizer)));
  TokenIds vocabulary;
  for (const auto& [token, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    if (type != "BPE") check_token_length(token);
    vocabulary[token] = id_of(id);
  }
  if (type == "BPE") return read_byte_pairs(model, std::move(vocabulary));
  return WordPieces(vocabulary, text_of(model.at("continuing_subword_prefix")), unknown_id(model, vocabulary),
                    count_of(model.at("max_input_chars_per_word")));
}

BertNormalizer read_normalizer(const Json& part) {
  if (part.is_null()) return {};
  if (type_of(part) != "BertNormalizer") refuse_part("the normalizer " + in_quotes(type_of(part)));
  const bool lowercase = flag_of(part, "lowercase", true);
  return {.clean_text = flag_of(part, "clean_text", true),
          .handle_chinese_chars = flag_of(part, "handle_chinese_chars", true),
          .strip_accents = flag_of(part, "strip_accents", lowercase),
          .lowercase = lowercase};
}

void read_added_tokens(const Json& list, TokenizerFile& file) {
  std::vector<AddedToken> raw, normalized;
  for (const Json& entry : items_of(list)) {
    const bool is_normalized = entry.at("normalized").get<bool>();
    const std::string& content = text_of(entry.at("content"));
    AddedToken token{.content = is_normalized ? file.normalizer(content) : content,
                     .id = id_of(entry.at("id")),
                     .single_word = flag_of(entry, "single_word", false),
                     .lstrip = flag_of(entry, "lstrip", false),
                     .rstrip = flag_of(entry, "rstrip", false)};
    check_token_length(token.content);
    (is_normalized ? normalized : raw).push_back(std::move(token));
  }
  file.raw_tokens = AddedTokens(std::move(raw));
  file.normalized_tokens = AddedTokens(std::move(normalized));
}

void read_template(const Json& part, TokenizerFile& file) {
  int texts = 0;
  for (const Json& piece : items_of(part.at("single"))) {
    const bool is_text = piece.contains("Sequence");
    const Json& inner = piece.at(is_text ? "Sequence" : "SpecialToken");
    if (count_of(inner.at("type_id")) != 0) refuse_part("a template whose type ids are not 0");
    if (is_text) {
      ++texts;
      continue;
    }
    for (const Json& id : items_of(part.at("special_tokens").at(text_of(inner.at("id"))).at("ids"))) {
      (texts == 0 ? file.before : file.after).push_back(id_of(id));
      if (file.before.size() + file.after.size() > max_template_tokens)
        throw InputError(fmt::format("its template has more than {} tokens", max_template_tokens));
    }
  }
  if (texts != 1) refuse_part("a template that does not hold the text once");
}

void read_post_processor(const Json& part, TokenizerFile& file) {
  const std::string& type = type_of(part);
  // It changes only the offsets.
  if (type == "ByteLevel") return;
  if (!file.before.empty() || !file.after.empty()) refuse_part("two templates");
  if (type == "TemplateProcessing") return read_template(part, file);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    refuse_part("the post-processor " + in_quotes(type));
  file.before = {id_of(part.at("cls").at(1))};
  file.after = {id_of(part.at("sep").at(1))};
}

TokenizerFile read_parts(const Json& root) {
  const Json& pre_tokenizer = member(root, "pre_tokenizer");
  TokenizerFile file{.model = read_model(root.at("model"), pre_tokenizer)};
  file.add_prefix_space =
      std::holds_alternative<BytePairs>(file.model) && pre_tokenizer.at("add_prefix_space").get<bool>();
  file.use_regex = flag_of(pre_tokenizer, "use_regex", true);
  file.normalizer = read_normalizer(member(root, "normalizer"));
  if (const Json& added = member(root, "added_tokens"); !added.is_null()) read_added_tokens(added, file);
  if (const Json& last = member(root, "post_processor"); !last.is_null() && type_of(last) == "Sequence") {
    for (const Json& part : items_of(last.at("processors"))) read_post_processor(part, file);
  } else if (!last.is_null()) {
    read_post_processor(last, file);
  }
  if (const Json& truncation = member(root, "truncation"); !truncation.is_null()) {
    file.max_length = count_of(truncation.at("max_length"));
    file.truncates_left = is_left(truncation);
  }
  if (const Json& padding = member(root, "padding"); !padding.is_null()) {
    if (count_of(padding.at("pad_type_id")) != 0) refuse_part("padding whose type id is not 0");
    file.padding = {id_of(padding.at("pad_id")), is_left(padding)};
  }
  return file;
}

}  // namespace

TokenizerFile TokenizerFile::parse(std::string_view json) {
  if (json.size() > max_bytes)
    throw InputError(fmt::format("a tokenizer may have at most {} MiB", max_bytes >> 20));
  try {
    return read_parts(Json::parse(json));
  } catch (const Json::exception& error) {
    // After a code in brackets, it may quote any length of the file.
    const std::string_view cause = error.what();
    throw InputError(
        fmt::format("it is damaged, or is no tokenizer.json:{}", cause.substr(cause.find(']') + 1, 160)));
  }
}

}  // namespace plumb
