#include <algorithm>
#include <fmt/format.h>
#include <set>

#include "description.h"
#include "listing.h"
#include "probabilities.h"
#include "readers.h"
#include "text_and_tables.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using Reader = Data (*)(const fs::path&, const DataOptions&);

/// How many folders may wrap a set, as in data/MNIST/raw.
constexpr int max_wrappers = 3;

struct Found {
  fs::path path;
  Reader read;
};

bool is_csv_file(const fs::path& file) {
  return extension_of(file) == ".csv" || extension_of(file) == ".tsv";
}

/// Samples that are a file each.
struct SampleFiles {
  FileKind is_sample;
  Reader read;
};
constexpr SampleFiles images{is_image_file, load_images}, texts{is_text_file, load_text_files};

bool holds_samples(const fs::path& folder, FileKind is_sample, const DataOptions& options) {
  const std::vector<fs::path> folders = folders_of(is_sample, folder);
  if (folders.size() > 1) return true;
  const bool needs_no_classes = !options.format.has_target || models_language(options.format);
  const std::vector<fs::directory_entry> entries = visible_entries(folder);
  if (folders.size() == 1) {
    // A lone folder only wraps the set, unless it is a part or a known class, or samples may lie beside it.
    const std::string name = folders[0].filename();
    return part_named(name) ||
           (options.encoding && std::ranges::count(options.encoding->classes, name) > 0) ||
           (needs_no_classes && std::ranges::any_of(entries, is_sample));
  }
  // A picture or a note may lie beside other data.
  return (options.test_only || needs_no_classes) &&
         2 * std::ranges::count_if(entries, is_sample) > std::ssize(entries);
}

/// Adds the sets in a folder, or else those further down, until there are enough to be ambiguous.
void find_sets(const fs::path& folder, const SampleFiles& samples, const DataOptions& options, int wrappers,
               std::vector<Found>& found) {
  const size_t before = found.size();
  if (holds_idx(folder)) found.push_back({folder, load_idx});
  if (holds_cifar(folder)) found.push_back({folder, load_cifar});
  if (holds_arrays(folder, options)) found.push_back({folder, load_arrays});
  if (found.size() == before && holds_samples(folder, samples.is_sample, options))
    found.push_back({folder, samples.read});
  if (found.size() > before) return;

  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (found.size() > 1) return;
    if (entry.is_directory()) {
      // A run that was saved beside its data must still resume.
      const bool is_run =
          fs::exists(entry.path() / "checkpoint.safetensors") || fs::exists(entry.path() / "metrics.csv");
      if (wrappers < max_wrappers && !is_run) find_sets(entry, samples, options, wrappers + 1, found);
    } else if (is_csv_file(entry) || is_array_file(entry)) {
      found.push_back({entry, is_csv_file(entry) ? load_csv : load_arrays});
    }
  }
}

Found recognise_folder(const fs::path& folder, const DataOptions& options) {
  const SampleFiles& wanted = takes_texts(options) ? texts : images;
  std::vector<Found> found;
  find_sets(folder, wanted, options, /*wrappers=*/0, found);
  if (found.size() == 1) return found[0];
  if (found.size() > 1 && found[0].path == found[1].path)
    reject(found[0].path,
           "ambiguous, since it holds files of two kinds of data set; keep them in separate folders");
  if (found.size() > 1) {
    reject(folder, "ambiguous, since it holds more than one data set ({} and {}); give just one",
           found[0].path.string(), found[1].path.string());
  }
  // Their readers can best say what is wrong with the layout, or with the workload.
  for (const SampleFiles& samples : {wanted, images, texts}) {
    if (leads_to(samples.is_sample, folder)) return {folder, samples.read};
  }
  reject(folder,
         "no data set here; expected IDX files (train-images-idx3-ubyte, ...), binary CIFAR "
         "(data_batch_1.bin, ...), "
         "a folder of images or texts for each class, arrays (x_train.npy, ...) or a CSV file. If it is in "
         "an archive, give that");
}

/// Of the folders from `folder` down to the set that was found in it.
void note_passed_over(fs::path folder, const Found& set, const DataOptions& options, Data& data) {
  for (const fs::path& step : set.path.lexically_relative(folder)) {
    if (step == ".") return;
    note_loose_samples(folder, takes_texts(options) ? is_text_file : is_image_file, data.notices);
    folder /= step;
  }
}

Reader reader_of_file(const fs::path& file, const DataOptions& options) {
  if (is_array_file(file)) return load_arrays;
  if (is_image_file(file)) return load_images;
  if (models_language(options.format) &&
      std::ranges::count(std::array{".json", ".jsonl", ".ndjson", ".pdf", ".rtf", ".bin"},
                         extension_of(file)) > 0) {
    reject(
        file,
        "it is not plain text; save its texts as .txt or as a column of a CSV file, or ids as .npy. To train "
        "on the file as it stands, rename it to .txt");
  }
  // Running text goes by many names, such as text8 and notes.md.
  const bool is_text = models_language(options.format)
                           ? !is_csv_file(file)
                           : is_text_file(file) && takes_texts(options) && options.test_only;
  if (is_text && options.table == TableOptions()) return load_text_files;
  if (is_csv_file(file) ||
      std::ranges::count(std::array{".txt", ".tab", ".dat", ".data"}, extension_of(file)) > 0)
    return load_csv;
  reject(file,
         "a data set in one file must be .csv, .tsv, .npy, .npz or .safetensors; save a spreadsheet as CSV, "
         "and for a set of several files give the folder");
}

/// An option that the reader would pass over is most likely a mistake.
void check_options_apply(const Found& set, const DataOptions& options) {
  if (set.read != load_arrays && (options.pixel_scale || options.target_scale))
    reject(set.path, "it does not hold arrays, so leave out --pixel-scale and --target-scale");
  if (options.format.classes > 0 ? options.target_scale.has_value()
                                 : !options.classes.empty() && !options.format.is_binary())
    reject(set.path, "--classes is for the loss cross_entropy, and --target-scale for mse");
  if (options.format.input_is_probability && !options.normalization.empty())
    reject(set.path,
           "the model's binary cross-entropy needs inputs from 0 to 1, so take \"normalize\" out of the "
           "workload");
  if (options.texts.tokens && set.read != load_text_files && !(set.read == load_csv && takes_texts(options)))
    reject(set.path, "it does not hold texts, so leave out --tokens");
  if (set.read == load_csv) return;
  if (options.table != TableOptions())
    reject(set.path, "it is not a CSV file, so leave out --target and the like");
  if (set.read != load_text_files && !options.word_vectors.empty())
    reject(set.path, "it does not hold texts, so leave out --word-vectors");
  if (set.read != load_text_files && !options.text_encoding.empty())
    reject(set.path, "it does not hold texts, so leave out --encoding");
}

/// Whether the saved classes have only their numbers for names, and `given` has a name for each. One that
/// moves a number to another class would have its labels misread.
bool names_numbered_classes(const std::vector<std::string>& given, const std::vector<std::string>& saved) {
  if (given.size() != saved.size()) return false;
  const std::set names(given.begin(), given.end());
  for (size_t label = 0; label < saved.size(); ++label) {
    const std::string number = std::to_string(label);
    if (saved[label] != number || (given[label] != number && names.contains(number))) return false;
  }
  return true;
}

/// The readers take given classes as they take saved ones.
DataOptions with_given_classes(DataOptions options) {
  const std::vector<std::string>& given = options.classes;
  if (given.empty()) return options;
  if (given.size() < 2 || std::set(given.begin(), given.end()).size() < given.size())
    throw InputError("--classes must name two classes or more, each once");
  if (options.format.is_binary() && given.size() > 2)
    throw InputError("--classes must name just two classes, since the model's loss is binary cross-entropy");
  if (!options.encoding) options.encoding.emplace();
  const std::vector<std::string>& saved = options.encoding->classes;
  if (!saved.empty() && saved != given && !names_numbered_classes(given, saved))
    throw InputError("the weights name other classes than --classes does, so leave it out");
  options.encoding->classes = given;
  return options;
}

Data read_set(const Found& set, const DataOptions& options) {
  const bool holds_pixels = set.read == load_images || set.read == load_idx || set.read == load_cifar;
  const Encoding* saved = options.encoding ? &*options.encoding : nullptr;
  if (holds_pixels && options.test_only && saved != nullptr && saved->pixels &&
      saved->pixels->divisor != 255 && !saved->pixels->is_like(0, 1)) {
    reject(set.path,
           "its pixels become 0 to 1, but the weights were trained on {} to {}; give arrays like those",
           saved->pixels->least, saved->pixels->most);
  }
  const bool holds_texts = set.read == load_text_files || (set.read == load_csv && takes_texts(options));
  // Arrays and tables may also hold the probabilities themselves.
  const bool two_classes =
      options.format.is_binary() && (holds_pixels || holds_texts || options.format.classes > 0);
  Data data = set.read(set.path, two_classes ? as_two_classes(options) : options);
  if (two_classes) feed_two_classes(set.path, options.format, data);
  if (holds_pixels) data.encoding.pixels.emplace();
  if (saved != nullptr) data.encoding.version = saved->version;
  if (options.imported) data.format.classes = std::max(data.format.classes, options.format.classes);
  data.description = describe_reading(data, options, holds_texts);
  return data;
}

}  // namespace

Data load_data(const fs::path& path, const DataOptions& options) {
  if (!(options.validation >= 0 && options.validation < 1))
    throw InputError(
        fmt::format("the validation share is {}; it must be from 0 to below 1", options.validation));
  try {
    if (!fs::exists(path)) reject(path, "no such file or folder");
    const DataOptions whole = with_given_classes(options);
    const Found set =
        fs::is_directory(path) ? recognise_folder(path, whole) : Found{path, reader_of_file(path, whole)};
    check_options_apply(set, whole);
    Data data = read_set(set, whole);
    note_passed_over(path, set, whole, data);
    return data;
  } catch (const fs::filesystem_error& error) {
    reject(error.path1().empty() ? path : error.path1(), "cannot read it: {}", error.code().message());
  }
}

}  // namespace plumb
