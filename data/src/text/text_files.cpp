#include <utility>

#include "class_folders.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t max_text_bytes = uintmax_t{64} << 20;

/// Weights from elsewhere have no vocabulary, and take that of the training part.
DataOptions options_for_listing(const fs::path& path, DataOptions options) {
  const bool lacks_words =
      options.format.vocabulary > 0 && !(options.encoding && options.encoding->vocabulary);
  if (lacks_words && fs::is_directory(path / "train")) options.test_only = false;
  return options;
}

Texts read_texts(const Parts<LabelledFiles>& parts, const std::string& encoding,
                 std::vector<std::string>& notices) {
  Texts texts;
  bool assumed = false;
  const auto read = [&](const std::optional<LabelledFiles>& files, std::vector<int64_t>& numbers) {
    if (!files) return;
    for (const std::string& file : files->paths) {
      const DecodedText decoded = read_text_file(file, max_text_bytes, encoding);
      if (!decoded.assumed_encoding.empty() && !std::exchange(assumed, true)) {
        notices.push_back(file + ": not UTF-8, so it and any like it are read as " +
                          decoded.assumed_encoding + " (see --encoding)");
      }
      numbers.push_back(texts.corpus.size());
      texts.corpus.add(decoded.text);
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
  const Parts<LabelledFiles> parts =
      list_class_folders(path, {is_text_file, "texts", ".txt"}, options_for_listing(path, options), data);
  encode_texts(path, read_texts(parts, options.text_encoding, data.notices), options, data);
  return data;
}

}  // namespace plumb
