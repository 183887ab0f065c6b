#include <functional>
#include <utility>

#include "class_folders.h"
#include "memory_limit.h"
#include "readers.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t max_text_bytes = uintmax_t{64} << 20, max_running_text_bytes = uintmax_t{1} << 30;
constexpr SampleKind text_files{is_text_file, "texts", ".txt"};

/// The part that any word of the name is, as in train_data.txt and ptb.valid.txt.
std::optional<Part> part_in_name(const fs::path& file) {
  const std::string stem = file.stem();
  std::optional<Part> found;
  for (std::string_view rest = stem; !rest.empty(); take_while(rest, std::not_fn(is_letter))) {
    const std::optional<Part> part = part_named(std::string(take_while(rest, is_letter)));
    if (part && found && part != found) reject(file, "ambiguous, since it names two parts; rename it");
    if (part) found = part;
  }
  return found;
}

/// Empty unless a file right in the folder names a part. Then all its texts must be such files.
std::optional<Parts<LabelledFiles>> files_named_as_parts(const fs::path& folder) {
  if (!fs::is_directory(folder)) return std::nullopt;
  Parts<LabelledFiles> parts;
  std::vector<fs::path> named, others = folders_of(is_text_file, folder);
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (entry.is_directory() || !is_text_file(entry)) continue;
    const std::optional<Part> part = part_in_name(entry);
    (part ? named : others).push_back(entry);
    if (part && !parts[*part]) parts[*part].emplace();
    if (part) parts[*part]->paths.push_back(entry.path());
  }
  if (named.empty()) return std::nullopt;
  if (!others.empty()) {
    reject(others[0],
           "ambiguous, since {} beside it names a part; name every file after its part, or put every file "
           "in train/, val/ or test/",
           named[0].string());
  }
  return parts;
}

bool has_training_part(const fs::path& path, const DataOptions& options) {
  const auto named = models_language(options.format) ? files_named_as_parts(path) : std::nullopt;
  return named ? named->train.has_value() : fs::is_directory(path / "train");
}

/// Weights from elsewhere have no vocabulary or alphabet, and take that of the training part.
DataOptions options_for_listing(const fs::path& path, DataOptions options) {
  const bool is_saved =
      options.encoding && (options.encoding->vocabulary || !options.encoding->alphabet.empty());
  const bool is_learnt =
      options.format.vocabulary > 0 && token_kind(options).value_or(TokenKind::bytes) != TokenKind::bytes;
  if (is_learnt && !is_saved && has_training_part(path, options)) options.test_only = false;
  return options;
}

Parts<LabelledFiles> list_parts(const fs::path& path, const DataOptions& options,
                                std::vector<std::string>& notices) {
  if (std::optional<Parts<LabelledFiles>> named = files_named_as_parts(path)) {
    keep_wanted_parts(path, *named, options, notices);
    return std::move(*named);
  }
  Parts<LabelledFiles> parts = list_unlabelled(path, text_files, options, notices);
  if (parts.test || parts.validation || !fs::is_directory(path)) return parts;
  for (const std::string& file : parts.train->paths) {
    if (part_in_name(file).value_or(Part::train) != Part::train)
      reject(file, "ambiguous, since it names a part, but lies among the training texts; move or rename it");
  }
  return parts;
}

Parts<LabelledFiles> list_running_texts(const fs::path& path, const DataOptions& options,
                                        std::vector<std::string>& notices) {
  Parts<LabelledFiles> parts = list_parts(path, options, notices);
  uintmax_t bytes = 0;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    for (const std::string& file : parts[part].value_or(LabelledFiles()).paths) bytes += fs::file_size(file);
  }
  // The text, its normalised copy, and two copies of ids that take four bytes and may stand for one.
  naming(path, [&] { require_memory(bytes, options.memory, /*copies=*/10); });
  return parts;
}

Texts read_texts(const Parts<LabelledFiles>& parts, const DataOptions& options, TextCutter& cutter,
                 std::vector<std::string>& notices) {
  const uintmax_t max_bytes = models_language(options.format) ? max_running_text_bytes : max_text_bytes;
  Texts texts;
  const Undecodable undecodable =
      token_kind(options) == TokenKind::bytes ? Undecodable::keep : Undecodable::refuse;
  bool assumed = false, kept = false;
  const auto read = [&](const std::optional<LabelledFiles>& files, std::vector<int64_t>& numbers) {
    if (!files) return;
    for (const std::string& file : files->paths) {
      const DecodedText decoded = read_text_file(file, max_bytes, options.text_encoding, undecodable);
      if (decoded.undecoded && !std::exchange(kept, true))
        notices.push_back(file +
                          ": not UTF-8, so it and any like it give their bytes as they are (see --encoding)");
      if (!decoded.assumed_encoding.empty() && !std::exchange(assumed, true)) {
        notices.push_back(file + ": not UTF-8, so it and any like it are read as " +
                          decoded.assumed_encoding + " (see --encoding)");
      }
      numbers.push_back(texts.corpus.size());
      naming(file, [&] { cutter.add(decoded.text, texts.corpus, files->paths.size() > 1); });
    }
    texts.labels.insert(texts.labels.end(), files->labels.begin(), files->labels.end());
  };
  read(parts.train, texts.split.train);
  read(parts.validation, texts.split.validation);
  read(parts.test, texts.split.test);
  return texts;
}

}  // namespace

bool is_text_file(const fs::path& file) { return extension_of(file) == ".txt"; }

Data load_text_files(const fs::path& path, const DataOptions& options) {
  check_text_format(path, options);
  Data data{.format = options.format};
  const DataOptions listing = options_for_listing(path, options);
  const Parts<LabelledFiles> parts = models_language(options.format)
                                         ? list_running_texts(path, listing, data.notices)
                                         : list_class_folders(path, text_files, listing, data);
  TextCutter cutter(options);
  cutter.encode(path, read_texts(parts, options, cutter, data.notices), data);
  return data;
}

}  // namespace plumb
