#include <algorithm>

#include "plumb/core/files.h"
#include "readers.h"
#include "text_set.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// By label.
constexpr std::array class_folders{"neg", "pos"};

struct Review {
  fs::path path;
  int64_t label;
};

/// Sorted, since the order of a folder's entries differs between file systems.
std::vector<Review> list_reviews(const fs::path& part) {
  std::vector<Review> reviews;
  for (int64_t label = 0; label < std::ssize(class_folders); ++label) {
    const fs::path folder = part / class_folders[label];
    std::vector<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const fs::path extension = entry.path().extension();
      std::string name = entry.path().filename();
      if ((extension == ".txt" || extension == ".TXT") && !name.starts_with('.'))
        names.push_back(std::move(name));
    }
    if (names.empty()) reject(folder, "it holds no .txt files");
    std::ranges::sort(names);
    for (const std::string& name : names) reviews.push_back({folder / name, label});
  }
  return reviews;
}

std::vector<std::string> read_words(const fs::path& path) {
  const std::string text = read_file(path);
  try {
    return tokenize(text);
  } catch (const InputError& error) {
    reject(path, "{}", error.what());
  }
}

Vocabulary build_vocabulary(const fs::path& part, int64_t size) {
  std::unordered_map<std::string, int64_t> counts;
  for (const Review& review : list_reviews(part)) {
    for (const std::string& word : read_words(review.path)) ++counts[word];
  }
  return Vocabulary::most_frequent(counts, size);
}

std::shared_ptr<const Dataset> load_part(const fs::path& part, const Vocabulary& vocabulary,
                                         const SampleFormat& format) {
  auto texts = std::make_shared<TextSet>(format);
  for (const Review& review : list_reviews(part))
    texts->add(read_words(review.path), vocabulary, review.label);
  return texts;
}

void check_options(const fs::path& folder, const DataOptions& options) {
  const SampleFormat& format = options.format;
  if (format.vocabulary == 0 || format.input.rank() != 1) {
    reject(folder,
           "it holds texts, but the workload takes numbers of shape {}; it must start with an embedding",
           format.input.text());
  }
  if (format.vocabulary <= Vocabulary::first_word_id) {
    reject(folder, "the workload's vocabulary of {} leaves no id for a word: 0 is padding and 1 is unknown",
           format.vocabulary);
  }
  if (options.encoding && options.encoding->vocabulary &&
      options.encoding->vocabulary->size() > format.vocabulary) {
    reject(folder, "the saved vocabulary has {} ids, but the workload's embedding has {}",
           options.encoding->vocabulary->size(), format.vocabulary);
  }
  if (format.classes < std::ssize(class_folders)) {
    reject(folder, "label 1 (pos) is out of range: the workload has 1 class, and needs 2");
  }
  if (!options.normalization.empty() || !options.augmentation.empty()) {
    reject(folder, "it holds texts, but the workload asks to normalise or augment images");
  }
}

}  // namespace

bool holds_imdb(const fs::path& folder) {
  return std::ranges::any_of(class_folders, [&](const char* name) {
    return fs::is_directory(folder / "train" / name) || fs::is_directory(folder / "test" / name);
  });
}

Data load_imdb(const fs::path& folder, const DataOptions& options) {
  check_options(folder, options);
  Vocabulary vocabulary = options.encoding && options.encoding->vocabulary
                              ? *options.encoding->vocabulary
                              : build_vocabulary(folder / "train", options.format.vocabulary);
  return {.train = options.test_only ? nullptr : load_part(folder / "train", vocabulary, options.format),
          .test = load_part(folder / "test", vocabulary, options.format),
          .encoding = {.vocabulary = std::move(vocabulary)},
          .format = options.format};
}

}  // namespace plumb
