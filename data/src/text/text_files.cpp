#include <numeric>
#include <utility>

#include "readers.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t max_text_bytes = uintmax_t{64} << 20;

/// Names are sorted, since the order of a folder's entries differs between file systems.
struct Listing {
  std::vector<std::string> folders, texts, others;
};

Listing list_folder(const fs::path& folder) {
  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (name.starts_with('.') || is_any_of(name, {"__MACOSX", "Thumbs.db", "desktop.ini"})) continue;
    const bool is_text = same_letters(entry.path().extension().string(), ".txt");
    (entry.is_directory() ? listing.folders
     : is_text            ? listing.texts
                          : listing.others)
        .push_back(std::move(name));
  }
  for (auto* names : {&listing.folders, &listing.texts, &listing.others}) std::ranges::sort(*names);
  return listing;
}

class FolderReader {
 public:
  FolderReader(fs::path root, Data& data) : root_(std::move(root)), data_(data) {}

  /// Returns the numbers of the texts that it added. The first folder read names the classes, if nothing has.
  std::vector<int64_t> read_classes(const fs::path& folder) {
    std::vector<std::string> names = list_folder(folder).folders;
    // aclImdb's reviews without labels.
    if (names == std::vector<std::string>{"neg", "pos", "unsup"}) names.pop_back();
    std::vector<std::string>& classes = data_.encoding.classes;
    if (names.size() < (classes.empty() ? 2 : 1))
      reject(folder, "expected a folder of .txt files for each of two or more classes, but it has {}",
             counted(std::ssize(names), "folder"));
    if (classes.empty()) classes = names;

    const int64_t first = texts.corpus.size();
    for (const std::string& name : names) {
      const auto label = std::ranges::find(classes, name);
      if (label == classes.end())
        reject(folder / name, "it is none of the classes of training: {}", in_quotes(classes));
      read_texts(folder / name);
      texts.labels.resize(texts.corpus.size(), label - classes.begin());
    }
    return numbers_from(first);
  }

  void read_texts(const fs::path& folder) {
    Listing listing = list_folder(folder);
    if (listing.texts.empty()) reject(folder, "it holds no .txt files");
    for (const std::string& name : listing.texts) read_text(folder / name);
    listing.others.insert(listing.others.end(), listing.folders.begin(), listing.folders.end());
    if (!listing.others.empty())
      data_.notices.push_back(
          fmt::format("{}: skipped what is not a .txt file: {}", folder.string(), in_quotes(listing.others)));
  }

  void read_text(const fs::path& path) {
    const DecodedText decoded = read_text_file(path, max_text_bytes);
    if (decoded.assumed_windows_1252 && !std::exchange(met_windows_1252_, true))
      data_.notices.push_back(path.string() + ": not UTF-8, so it and any like it are read as Windows-1252");
    texts.corpus.add(decoded.text);
    paths_.push_back(path.string());
  }

  std::vector<int64_t> numbers_from(int64_t first) const {
    std::vector<int64_t> numbers(texts.corpus.size() - first);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
  }

  std::string name(int64_t text) const { return fs::path(paths_[text]).lexically_relative(root_); }

  Texts texts;

 private:
  fs::path root_;
  Data& data_;
  std::vector<std::string> paths_;
  bool met_windows_1252_ = false;
};

void read_labelled(const fs::path& folder, const Listing& listing, const DataOptions& options,
                   FolderReader& reader, Data& data) {
  const auto part = [&](std::initializer_list<std::string_view> names) {
    const auto found = std::ranges::find_if(listing.folders,
                                            [&](const std::string& name) { return is_any_of(name, names); });
    return found == listing.folders.end() ? fs::path() : folder / *found;
  };
  const fs::path train = part({"train"}), validation = part({"val", "valid", "validation"}),
                 test = part({"test"});
  Split& split = reader.texts.split;
  // Weights from elsewhere have no vocabulary, and take that of the training part.
  const bool has_words = options.format.vocabulary == 0 || (options.encoding && options.encoding->vocabulary);
  if (!options.test_only || test.empty() || !has_words) {
    if (train.empty() && !test.empty()) reject(folder, "it has a test part, but no folder train");
    reader.read_classes(train.empty() ? folder : train);
    const OwnParts own{.validation = !train.empty() && !validation.empty(), .test = !test.empty()};
    split = split_samples(folder, reader.texts.labels, own, options, data.notices);
    if (own.validation && !options.test_only) split.validation = reader.read_classes(validation);
  }
  if (!test.empty()) split.test = reader.read_classes(test);
}

}  // namespace

Data load_text_files(const fs::path& path, const DataOptions& options) {
  check_text_format(path, options);
  Data data{.format = options.format};
  if (options.encoding) data.encoding.classes = options.encoding->classes;
  const bool is_folder = fs::is_directory(path);
  const Listing listing = is_folder ? list_folder(path) : Listing();
  FolderReader reader(is_folder ? path : path.parent_path(), data);
  if (!listing.folders.empty() || !options.test_only) {
    read_labelled(path, listing, options, reader, data);
  } else {
    is_folder ? reader.read_texts(path) : reader.read_text(path);
    reader.texts.split.test = reader.numbers_from(0);
  }
  for (const int64_t text : reader.texts.split.test) data.test_names.push_back(reader.name(text));
  encode_texts(path, reader.texts, options, data);
  return data;
}

}  // namespace plumb
