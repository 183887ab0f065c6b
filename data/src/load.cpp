#include <fmt/format.h>

#include "readers.h"
#include "text_and_tables.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

struct Reader {
  bool (*holds)(const fs::path&);
  Data (*load)(const fs::path&, const DataOptions&);
  /// Where the publishers' archives and torchvision put the files.
  std::vector<fs::path> subfolders;
};

Data load_only_set(const fs::path& folder, const DataOptions& options) {
  const std::array<Reader, 2> readers{{
      {holds_idx, load_idx, {"", "raw", "MNIST/raw", "FashionMNIST/raw"}},
      {holds_cifar, load_cifar, {"", "cifar-10-batches-bin"}},
  }};
  const Reader* found = nullptr;
  std::vector<std::string> places;
  for (const Reader& reader : readers) {
    for (const fs::path& subfolder : reader.subfolders) {
      const fs::path place = subfolder.empty() ? folder : folder / subfolder;
      if (!reader.holds(place)) continue;
      found = &reader;
      places.push_back(place.string());
    }
  }
  if (found == nullptr && takes_texts(options))
    return load_text_files(fs::is_directory(folder / "aclImdb") ? folder / "aclImdb" : folder, options);
  if (found == nullptr) {
    reject(folder,
           "no data set here; expected IDX files (train-images-idx3-ubyte, ...), binary CIFAR-10 "
           "(data_batch_1.bin, ...) or aclImdb (train/pos, ...)");
  }
  if (places.size() > 1) {
    reject(folder, "ambiguous, since it holds more than one data set ({}); give a folder that holds just one",
           fmt::join(places, " and "));
  }
  return found->load(places[0], options);
}

}  // namespace

Data load_data(const fs::path& folder, const DataOptions& options) {
  try {
    if (!fs::exists(folder)) reject(folder, "no such folder");
    if (folder.extension() == ".csv") return load_csv(folder, options);
    if (!fs::is_directory(folder)) {
      reject(folder, "this is a file; give the folder that holds the data set, with any archive unpacked");
    }
    if (options.format.classes == 0) {
      reject(folder,
             "only data sets of classes can be read, and the workload predicts numbers (its loss is mse)");
    }
    return load_only_set(folder, options);
  } catch (const fs::filesystem_error& error) {
    reject(error.path1(), "cannot read it: {}", error.code().message());
  }
}

}  // namespace plumb
