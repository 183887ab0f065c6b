#include "class_folders.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <utility>

#include "numbered_classes.h"
#include "readers.h"
#include "text/strings.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// Of folders in a class's folder. It also ends a loop of links.
constexpr int max_depth = 16;

/// Whether these are train/, test/ and so on, and not classes such as bus/, car/ and train/.
bool are_parts(const SampleKind& kind, const std::vector<fs::path>& folders) {
  const auto is_part = [](const fs::path& folder) { return part_named(folder.filename()).has_value(); };
  const auto is_part_of_classes = [&](const fs::path& folder) {
    return is_part(folder) && folders_of(kind.is_sample, folder).size() > 1;
  };
  return !folders.empty() &&
         (std::ranges::all_of(folders, is_part) || std::ranges::any_of(folders, is_part_of_classes));
}

/// What a folder of classes holds.
struct Listing {
  fs::path folder{};
  std::map<std::string, std::vector<std::string>> by_class{};
  /// The samples that are in no class's folder.
  std::vector<std::string> loose{};
};

void collect(const SampleKind& kind, const fs::directory_entry& entry, int depth,
             std::vector<std::string>& samples, std::vector<std::string>& skipped) {
  if (!entry.is_directory()) {
    (kind.is_sample(entry) ? samples : skipped).push_back(entry.path());
    return;
  }
  if (depth > max_depth) reject(entry, "folders are nested more than {} deep here", max_depth);
  for (const fs::directory_entry& inner : visible_entries(entry))
    collect(kind, inner, depth + 1, samples, skipped);
}

Listing list_classes(const SampleKind& kind, const fs::path& folder, std::vector<std::string>& skipped) {
  if (!fs::is_directory(folder)) return {.folder = folder, .loose = {folder}};
  Listing listing{folder};
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    std::vector<std::string> samples;
    // aclImdb keeps its reviews without labels beside the classes.
    if (entry.path().filename() != "unsup")
      collect(kind, entry, 0, entry.is_directory() ? samples : listing.loose, skipped);
    if (!samples.empty()) {
      listing.by_class[entry.path().filename()] = std::move(samples);
    } else if (entry.is_directory()) {
      skipped.push_back(entry.path());
    }
  }
  return listing;
}

Parts<fs::path> find_parts(const SampleKind& kind, const fs::path& path, std::vector<std::string>& notices) {
  const std::vector<fs::path> folders =
      fs::is_directory(path) ? folders_of(kind.is_sample, path) : std::vector<fs::path>();
  if (!are_parts(kind, folders)) return {.train = path};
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

std::vector<std::string> class_names(const SampleKind& kind, const Listing& listing) {
  std::vector<std::string> names;
  for (const auto& [name, samples] : listing.by_class) {
    const fs::path folder = listing.folder / name;
    check_class_name(folder, name);
    if (lower_case(name).find("train") != std::string::npos &&
        !leads_to(kind.is_sample, folder, /*depth=*/0)) {
      reject(folder,
             "ambiguous, since it could be a class or a part; name the parts train, val and test, with the "
             "classes' folders right in them");
    }
    names.push_back(name);
  }
  return names;
}

LabelledFiles unlabelled(const Listing& listing) {
  LabelledFiles files{listing.loose};
  for (const auto& [name, samples] : listing.by_class)
    files.paths.insert(files.paths.end(), samples.begin(), samples.end());
  return files;
}

LabelledFiles labelled(const Listing& listing, const std::vector<std::string>& classes,
                       std::vector<std::string>& skipped) {
  std::map<std::string_view, int64_t> labels;
  for (const std::string& name : classes) labels.emplace(name, std::ssize(labels));
  LabelledFiles files;
  for (const auto& [name, samples] : listing.by_class) {
    if (!labels.contains(name)) {
      reject(listing.folder / name,
             "training had no class of this name, but {}; to predict without labels, give this folder itself",
             in_quotes(classes));
    }
    files.paths.insert(files.paths.end(), samples.begin(), samples.end());
    files.labels.resize(files.paths.size(), labels[name]);
  }
  skipped.insert(skipped.end(), listing.loose.begin(), listing.loose.end());
  return files;
}

/// These two set the classes of `data`, unless saved weights have named them.
Parts<LabelledFiles> files_to_train_on(const SampleKind& kind, const fs::path& path, Parts<fs::path> folders,
                                       std::vector<std::string>& skipped, Data& data) {
  if (!folders.train) reject(path, "it has no train folder");
  Parts<LabelledFiles> parts;
  std::vector<std::string>& classes = data.encoding.classes;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (!folders[part]) continue;
    const Listing listing = list_classes(kind, *folders[part], skipped);
    if (part == Part::train && listing.by_class.size() < 2)
      reject(listing.folder,
             "training needs a folder of {} for each class, and two at least, such as cat/ and dog/",
             kind.plural);
    if (classes.empty()) classes = class_names(kind, listing);
    if (listing.by_class.empty()) {
      data.notices.push_back(fmt::format("{} is skipped, since its {} are not in folders by class",
                                         listing.folder.string(), kind.plural));
    } else {
      parts[part] = labelled(listing, classes, skipped);
    }
  }
  return parts;
}

LabelledFiles files_to_score(const SampleKind& kind, const fs::path& path, Parts<fs::path> folders,
                             std::vector<std::string>& skipped, Data& data) {
  folders.keep_test_only(path, data.notices);
  const Listing listing = list_classes(kind, *folders.test, skipped);
  if (listing.by_class.empty()) return unlabelled(listing);
  std::vector<std::string>& classes = data.encoding.classes;
  if (classes.empty() && std::ssize(listing.by_class) != data.format.classes) {
    data.notices.push_back(
        fmt::format("the weights do not name their {} classes, and {} has folders for {}, so its {} "
                    "count as unlabelled",
                    data.format.classes, listing.folder.string(), listing.by_class.size(), kind.plural));
    return unlabelled(listing);
  }
  if (classes.empty()) {
    classes = class_names(kind, listing);
    data.notices.emplace_back(
        "the weights do not name their classes, so these are taken to be the folders in order of name");
  }
  if (listing.folder == path)
    data.notices.push_back(
        fmt::format("{} has no test folder, so all its {} are scored, even any that were trained on",
                    path.string(), kind.plural));
  return labelled(listing, classes, skipped);
}

/// Of a folder that is not divided into parts, and whose samples need no classes.
void require_one_part(const Listing& listing, const DataOptions& options) {
  if (listing.by_class.size() == 1 && !listing.loose.empty()) {
    reject(listing.folder / listing.by_class.begin()->first,
           "ambiguous, since the samples could be those in it or those beside it, such as {}; give just one, "
           "or move the others away",
           listing.loose[0]);
  }
  if (options.test_only) return;
  for (const auto& [name, samples] : listing.by_class) {
    for (const std::string& sample : samples) {
      for (const fs::path& folder : fs::path(sample).parent_path().lexically_relative(listing.folder)) {
        if (part_named(folder).value_or(Part::train) == Part::train) continue;
        reject(sample,
               "ambiguous, since its folder {} names a part, but would be trained on; have only train/, val/ "
               "and test/ in {}",
               in_quotes(folder.string()), listing.folder.string());
      }
    }
  }
}

void note_skipped(const SampleKind& kind, const std::vector<std::string>& skipped,
                  std::vector<std::string>& notices) {
  if (skipped.empty()) return;
  notices.push_back(fmt::format(
      "skipped {}{}: only {} files are read, and beside folders of classes only those in them", skipped[0],
      skipped.size() > 1 ? fmt::format(" and {} more", skipped.size() - 1) : "", kind.formats));
}

Parts<LabelledFiles> list_labelled(const fs::path& path, const SampleKind& kind, const DataOptions& options,
                                   Data& data) {
  if (options.encoding) data.encoding.classes = options.encoding->classes;
  std::vector<std::string> skipped;
  const Parts<fs::path> folders = find_parts(kind, path, data.notices);
  Parts<LabelledFiles> parts =
      options.test_only ? Parts<LabelledFiles>{.test = files_to_score(kind, path, folders, skipped, data)}
                        : files_to_train_on(kind, path, folders, skipped, data);
  if (!data.encoding.classes.empty()) data.format.classes = std::ssize(data.encoding.classes);
  note_skipped(kind, skipped, data.notices);
  return parts;
}

}  // namespace

Parts<LabelledFiles> list_unlabelled(const fs::path& path, const SampleKind& kind, const DataOptions& options,
                                     std::vector<std::string>& notices) {
  Parts<fs::path> folders = find_parts(kind, path, notices);
  const bool undivided = folders.train == path;
  if (!undivided) note_loose_samples(path, kind.is_sample, notices);
  keep_wanted_parts(path, folders, options, notices);
  Parts<LabelledFiles> parts;
  std::vector<std::string> skipped;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (!folders[part]) continue;
    Listing listing = list_classes(kind, *folders[part], skipped);
    if (undivided) require_one_part(listing, options);
    // Such as aclImdb's lists of addresses.
    if (listing.by_class.size() > 1)
      std::ranges::move(std::exchange(listing.loose, {}), std::back_inserter(skipped));
    parts[part] = unlabelled(listing);
  }
  note_skipped(kind, skipped, notices);
  return parts;
}

Parts<LabelledFiles> list_class_folders(const fs::path& path, const SampleKind& kind,
                                        const DataOptions& options, Data& data) {
  Parts<LabelledFiles> parts = options.format.has_target ? list_labelled(path, kind, options, data)
                                                         : list_unlabelled(path, kind, options, data.notices);
  hold_out(path, parts, options, data.notices);
  if (parts.test) {
    const fs::path base = fs::is_directory(path) ? path : path.parent_path();
    for (const std::string& file : parts.test->paths)
      data.test_names.push_back(fs::path(file).lexically_relative(base));
  }
  return parts;
}

}  // namespace plumb
