#include "data/data_arguments.h"

#include <algorithm>
#include <fmt/core.h>

#include "data/archives.h"
#include "data/public_sets.h"
#include "plumb/kernels/devices.h"
#include "progress.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

bool is_absent(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

Unpacked find_data(const fs::path& given, const SampleFormat& format) {
  Unpacked data = Unpacked::of(given);
  std::error_code unreadable;
  const bool empty = fs::is_directory(data.path, unreadable) && fs::is_empty(data.path, unreadable);
  if (data.archive.empty() && (empty || is_absent(given))) {
    throw InputError(fmt::format("{}: {}; {}", given.string(),
                                 empty ? "the folder is empty" : "no such file or folder",
                                 how_to_get_data(given, format)));
  }
  return data;
}

Unpacked find_word_vectors(const fs::path& given) {
  if (given.empty()) return {};
  Unpacked vectors = Unpacked::of(given);
  if (vectors.archive.empty() && is_absent(given))
    throw InputError(given.string() + ": no such file; for public word vectors, run `plumb data get glove`");
  if (!vectors.archive.empty() && vectors.path == vectors.folder && !fs::is_empty(vectors.folder)) {
    const fs::path first =
        std::ranges::min(std::vector<fs::path>(fs::directory_iterator(vectors.folder), {}));
    throw InputError(fmt::format("{}: name one of its files, as in --word-vectors {}",
                                 vectors.archive.string(), shell_word(vectors.archive / first.filename())));
  }
  return vectors;
}

}  // namespace

Data DataArguments::load(const Workload& workload, const Use& use) const {
  DataOptions options = data_options(workload);
  const Unpacked files = find_data(path, options.format), vectors = find_word_vectors(word_vectors);
  options.encoding = use.encoding;
  options.test_only = use.test_only;
  options.threads = use.threads;
  if (validation) options.validation = options.texts.usual_validation = *validation;
  options.table = table;
  options.text_encoding = text_encoding;
  options.texts.tokens = tokens;
  options.classes = classes;
  options.pixel_scale = pixel_scale;
  options.target_scale = target_scale;
  options.word_vectors = vectors.path;
  options.image_memory = image_memory_mib << 20;
  options.memory = static_cast<int64_t>(free_host_bytes() / use.ranks);

  const auto as_given = [&](const std::string& message) { return files.as_given(vectors.as_given(message)); };
  try {
    const std::jthread waiting = show_waiting("reading the data");
    Data data = load_data(files.path, options);
    for (std::string& notice : data.notices) notice = as_given(notice);
    data.notices.insert(data.notices.begin(), data.description.begin(), data.description.end());
    for (const Unpacked& each : {files, vectors}) {
      if (!each.archive.empty())
        data.notices.push_back(
            fmt::format("{} is kept unpacked in {}", each.archive.string(), each.folder.string()));
    }
    return data;
  } catch (const InputError& error) {
    throw InputError(as_given(error.what()));
  }
}

}  // namespace plumb::cli
