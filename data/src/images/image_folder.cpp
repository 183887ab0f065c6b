#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <map>

#include "images/image_files.h"
#include "images/image_set.h"
#include "numbered_classes.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// Of folders in a class's folder. It also ends a loop of links.
constexpr int max_depth = 16;

/// Whether these are train/, test/ and so on, and not classes such as bus/, car/ and train/.
bool are_parts(const std::vector<fs::path>& folders) {
  const auto is_part = [](const fs::path& folder) { return part_named(folder.filename()).has_value(); };
  const auto is_part_of_classes = [&](const fs::path& folder) {
    return is_part(folder) && folders_of(is_image_file, folder).size() > 1;
  };
  return !folders.empty() &&
         (std::ranges::all_of(folders, is_part) || std::ranges::any_of(folders, is_part_of_classes));
}

/// What a folder of classes holds.
struct Listing {
  fs::path folder{};
  std::map<std::string, std::vector<std::string>> by_class{};
  /// The images that are in no class's folder.
  std::vector<std::string> loose{};
};

void collect(const fs::directory_entry& entry, int depth, std::vector<std::string>& images,
             std::vector<std::string>& skipped) {
  if (!entry.is_directory()) {
    (is_image_file(entry) ? images : skipped).push_back(entry.path());
    return;
  }
  if (depth > max_depth) reject(entry, "folders are nested more than {} deep here", max_depth);
  for (const fs::directory_entry& inner : visible_entries(entry)) collect(inner, depth + 1, images, skipped);
}

Listing list_classes(const fs::path& folder, std::vector<std::string>& skipped) {
  if (!fs::is_directory(folder)) return {.folder = folder, .loose = {folder}};
  Listing listing{folder};
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    std::vector<std::string> images;
    collect(entry, 0, entry.is_directory() ? images : listing.loose, skipped);
    if (!images.empty()) {
      listing.by_class[entry.path().filename()] = std::move(images);
    } else if (entry.is_directory()) {
      skipped.push_back(entry.path());
    }
  }
  return listing;
}

Parts<fs::path> find_parts(const fs::path& path, std::vector<std::string>& notices) {
  const std::vector<fs::path> folders =
      fs::is_directory(path) ? folders_of(is_image_file, path) : std::vector<fs::path>();
  if (!are_parts(folders)) return {.train = path};
  Parts<fs::path> parts;
  for (const fs::path& folder : folders) {
    const std::optional<Part> part = part_named(folder.filename());
    if (!part) {
      notices.push_back(folder.string() + " is skipped, since it is not named train, val or test");
    } else if (parts[*part]) {
      reject(folder, "ambiguous, since {} names the same part", parts[*part]->string());
    } else {
      parts[*part] = folder;
    }
  }
  return parts;
}

/// [channels, height, width]. A flat input is taken to be square, and no count is both grey's and RGB's.
Shape image_shape(const fs::path& path, const SampleFormat& format) {
  check_classifies_images(path, format);
  const Shape& input = format.input;
  if (input.rank() == 2) return {1, input[0], input[1]};
  for (const int64_t channels : {1, 3}) {
    if (input.rank() == 3 && input[0] == channels) return input;
    const int64_t side = std::llround(std::sqrt(input.count() / channels));
    if (input.rank() == 1 && channels * side * side == input.count()) return {channels, side, side};
  }
  reject(path,
         "it holds images, but the workload's input is {}; that must be [1 or 3, height, width], or a square "
         "image made flat",
         input.text());
}

std::vector<std::string> class_names(const Listing& listing) {
  std::vector<std::string> names;
  for (const auto& [name, images] : listing.by_class) {
    check_class_name(listing.folder / name, name);
    names.push_back(name);
  }
  return names;
}

ImageFiles unlabelled(const Listing& listing) {
  ImageFiles files{listing.loose};
  for (const auto& [name, images] : listing.by_class)
    files.paths.insert(files.paths.end(), images.begin(), images.end());
  return files;
}

ImageFiles labelled(const Listing& listing, const std::vector<std::string>& classes,
                    std::vector<std::string>& skipped) {
  std::map<std::string_view, int64_t> labels;
  for (const std::string& name : classes) labels.emplace(name, std::ssize(labels));
  ImageFiles files;
  for (const auto& [name, images] : listing.by_class) {
    if (!labels.contains(name)) {
      const size_t shown = std::min<size_t>(classes.size(), 10);
      reject(
          listing.folder / name,
          "training had no class of this name, but {}{}; to predict without labels, give this folder itself",
          fmt::join(std::span(classes).first(shown), ", "), shown < classes.size() ? ", ..." : "");
    }
    files.paths.insert(files.paths.end(), images.begin(), images.end());
    files.labels.resize(files.paths.size(), labels[name]);
  }
  skipped.insert(skipped.end(), listing.loose.begin(), listing.loose.end());
  return files;
}

/// These two set the classes of `data`, unless saved weights have named them.
Parts<ImageFiles> files_to_train_on(const fs::path& path, Parts<fs::path> folders,
                                    std::vector<std::string>& skipped, Data& data) {
  if (!folders.train) reject(path, "it has no train folder");
  Parts<ImageFiles> parts;
  std::vector<std::string>& classes = data.encoding.classes;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (!folders[part]) continue;
    const Listing listing = list_classes(*folders[part], skipped);
    if (part == Part::train && listing.by_class.size() < 2)
      reject(listing.folder,
             "training needs a folder of images for each class, and two at least, such as cat/ and dog/");
    if (classes.empty()) classes = class_names(listing);
    if (listing.by_class.empty()) {
      data.notices.push_back(listing.folder.string() +
                             " is skipped, since its images are not in folders by class");
    } else {
      parts[part] = labelled(listing, classes, skipped);
    }
  }
  return parts;
}

ImageFiles files_to_score(const fs::path& path, Parts<fs::path> folders, std::vector<std::string>& skipped,
                          Data& data) {
  folders.keep_test_only(path, data.notices);
  const Listing listing = list_classes(*folders.test, skipped);
  if (listing.by_class.empty()) return unlabelled(listing);
  std::vector<std::string>& classes = data.encoding.classes;
  if (classes.empty() && std::ssize(listing.by_class) != data.format.classes) {
    data.notices.push_back(
        fmt::format("the weights do not name their {} classes, and {} has folders for {}, so its images "
                    "count as unlabelled",
                    data.format.classes, listing.folder.string(), listing.by_class.size()));
    return unlabelled(listing);
  }
  if (classes.empty()) {
    classes = class_names(listing);
    data.notices.emplace_back(
        "the weights do not name their classes, so these are taken to be the folders in order of name");
  }
  if (listing.folder == path)
    data.notices.push_back(
        path.string() + " has no test folder, so all its images are scored, even any that were trained on");
  return labelled(listing, classes, skipped);
}

}  // namespace

bool is_image_file(const fs::path& file) {
  return std::ranges::count(std::array{".png", ".jpg", ".jpeg", ".jfif"}, extension_of(file)) > 0;
}

Data load_images(const fs::path& path, const DataOptions& options) {
  const Shape shape = image_shape(path, options.format);
  Data data{.format = options.format};
  if (options.encoding) data.encoding.classes = options.encoding->classes;
  std::vector<std::string> skipped;
  const Parts<fs::path> folders = find_parts(path, data.notices);
  Parts<ImageFiles> parts = options.test_only
                                ? Parts<ImageFiles>{.test = files_to_score(path, folders, skipped, data)}
                                : files_to_train_on(path, folders, skipped, data);
  if (!data.encoding.classes.empty()) data.format.classes = std::ssize(data.encoding.classes);
  if (!skipped.empty()) {
    data.notices.push_back(fmt::format(
        "skipped {}{}: only PNG and JPEG files are read, and beside folders of classes only those in them",
        skipped[0], skipped.size() > 1 ? fmt::format(" and {} more", skipped.size() - 1) : ""));
  }
  hold_out(path, parts, options, data.notices);

  int64_t count = 0;
  for (const Part part : {Part::train, Part::validation, Part::test})
    count += parts[part] ? parts[part]->size() : 0;
  // Half of the free memory is left to the model.
  const int64_t room = std::min(options.image_memory, options.memory / 2);
  const bool streamed = count > room / shape.count();
  if (streamed) {
    data.notices.push_back(fmt::format(
        "the images would take more than {} MiB, so they are read again for each batch; see --image-memory",
        room >> 20));
  }
  if (parts.test) {
    const fs::path base = fs::is_directory(path) ? path : path.parent_path();
    for (const std::string& file : parts.test->paths)
      data.test_names.push_back(fs::path(file).lexically_relative(base));
  }
  const auto make = [&](ImageFiles files, Fingerprint& fingerprint) {
    files.add_to(fingerprint);
    return (streamed ? stream_images : hold_images)(std::move(files), shape, options);
  };
  make_sets(std::move(parts), make, data);
  return data;
}

}  // namespace plumb
