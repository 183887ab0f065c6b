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

/// Weights from elsewhere have no vocabulary, and take that of the training part.
DataOptions options_for_listing(const fs::path& path, DataOptions options) {
  const bool lacks_words = options.format.vocabulary > 0 && options.texts.tokenizer.empty() &&
                           !(options.encoding && options.encoding->vocabulary);
  if (lacks_words && fs::is_directory(path / "train")) options.test_only = false;
  return options;
}

/// Such as train.txt and ptb.valid.txt. Empty unless the folder has a training part of that kind.
std::optional<Parts<LabelledFiles>> files_named_as_parts(const fs::path& folder) {
  if (!fs::is_directory(folder) || !folders_of(is_text_file, folder).empty()) return std::nullopt;
  Parts<LabelledFiles> parts;
  std::vector<std::string> others;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (!is_text_file(entry)) continue;
    const std::string stem = entry.path().stem();
    const std::optional<Part> part = part_named(stem.substr(stem.find_last_of("._-") + 1));
    if (part && !parts[*part]) parts[*part].emplace();
    (part ? parts[*part]->paths : others).push_back(entry.path());
  }
  if (!parts.train) return std::nullopt;
  if (!others.empty())
    reject(others[0], "ambiguous, since it names no part, but {} does; move or rename one",
           parts.train->paths[0]);
  return parts;
}

Parts<LabelledFiles> list_running_texts(const fs::path& path, const DataOptions& options,
                                        std::vector<std::string>& notices) {
  std::optional<Parts<LabelledFiles>> named = files_named_as_parts(path);
  if (named && options.test_only) named->keep_test_only(path, notices);
  Parts<LabelledFiles> parts = named ? *named : list_unlabelled(path, text_files, options, notices);
  uintmax_t bytes = 0;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    for (const std::string& file : parts[part].value_or(LabelledFiles()).paths) bytes += fs::file_size(file);
  }
  // An id takes four bytes and stands for about as many. It is copied as it is joined and cut.
  naming(path, [&] { require_memory(bytes, options.memory, /*copies=*/6); });
  return parts;
}

Texts read_texts(const Parts<LabelledFiles>& parts, const DataOptions& options, TextCutter& cutter,
                 std::vector<std::string>& notices) {
  const uintmax_t max_bytes = models_language(options.format) ? max_running_text_bytes : max_text_bytes;
  Texts texts;
  bool assumed = false;
  const auto read = [&](const std::optional<LabelledFiles>& files, std::vector<int64_t>& numbers) {
    if (!files) return;
    for (const std::string& file : files->paths) {
      const DecodedText decoded = read_text_file(file, max_bytes, options.text_encoding);
      if (!decoded.assumed_encoding.empty() && !std::exchange(assumed, true)) {
        notices.push_back(file + ": not UTF-8, so it and any like it are read as " +
                          decoded.assumed_encoding + " (see --encoding)");
      }
      numbers.push_back(texts.corpus.size());
      naming(file, [&] { cutter.add(decoded.text, texts.corpus); });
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
