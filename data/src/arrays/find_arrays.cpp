#include <algorithm>
#include <fmt/format.h>

#include "arrays/array.h"
#include "imported_format.h"
#include "memory_limit.h"
#include "plumb/core/files.h"
#include "plumb/core/tensor_file.h"
#include "readers.h"
#include "text/strings.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using Sources = std::map<std::string, ArraySource>;

struct Role {
  /// Null for one of the other inputs.
  std::optional<ArraySource> PartSources::* member = nullptr;
  size_t other = 0;

  std::optional<ArraySource>& in(PartSources& part) const {
    return member != nullptr ? part.*member : part.others.at(other);
  }
};

struct Meaning {
  Role role;
  std::optional<Part> part;
};

std::string plain_spelling(const std::string& name) {
  std::string word = lower_case(name);
  std::erase_if(word,
                [](char letter) { return std::string_view("_-. ").find(letter) != std::string_view::npos; });
  return word;
}

/// The model's own names come first, since it may well call its second input y.
std::vector<std::pair<std::string, Role>> role_names(const DataOptions& options) {
  const SampleFormat& format = options.format;
  const Role input{&PartSources::input}, target{&PartSources::target};
  std::vector<std::pair<std::string, Role>> names{{format.input_name, input}};
  for (size_t other = 0; other < format.other_inputs.size(); ++other)
    names.emplace_back(format.other_inputs[other].name, Role{.other = other});
  if (format.has_target) names.emplace_back(format.target_name, target);
  for (const char* name : {"x", "input", "inputs", "image", "images", "features", "data"})
    names.emplace_back(name, input);
  for (const char* name : {"y", "target", "targets", "label", "labels"}) names.emplace_back(name, target);
  names.emplace_back("lengths", Role{&PartSources::lengths});
  return names;
}

/// Such as "x_train", "trainX", "Test-Labels" or "input".
std::optional<Meaning> meaning_of(const std::string& name, const DataOptions& options) {
  const std::vector<std::pair<std::string, Role>> roles = role_names(options);
  for (const auto& [key, role] : roles) {
    if (name == key) return Meaning{role, std::nullopt};
  }
  const std::string word = plain_spelling(name);
  for (const auto& [written, role] : roles) {
    const std::string key = plain_spelling(written);
    if (word == key) return Meaning{role, std::nullopt};
    std::optional<Part> part;
    if (word.starts_with(key)) part = part_named(word.substr(key.size()));
    if (!part && word.ends_with(key)) part = part_named(word.substr(0, word.size() - key.size()));
    if (part) return Meaning{role, part};
  }
  return std::nullopt;
}

bool is_npy(const fs::path& path) { return extension_of(path) == ".npy"; }
bool is_npz(const fs::path& path) { return extension_of(path) == ".npz"; }
bool has_named_arrays(const fs::path& path) { return is_npz(path) || extension_of(path) == ".safetensors"; }

/// Whether a file in a folder is one of a set's, such as x_train.npy or test.npz.
bool is_piece(const fs::path& file, const DataOptions& options) {
  return is_npy(file) ? meaning_of(file.stem(), options).has_value()
                      : has_named_arrays(file) && part_named(file.stem());
}

ArraySource npy_source(const std::string& place, const std::function<std::string()>& read_bytes,
                       int64_t memory) {
  return {place, [=] {
            const std::string bytes = read_bytes();
            return naming(place, [&] { return parse_npy(bytes, memory); });
          }};
}

NumberArray array_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::uint8) return {tensor.shape(), tensor.to_vector<uint8_t>()};
  if (is_floating(tensor.dtype())) return {tensor.shape(), tensor.to(DType::float32).to_vector()};
  return {tensor.shape(), tensor.to(DType::int64).to_vector<int64_t>()};
}

Sources sources_in(const fs::path& file, int64_t memory) {
  naming(file, [&] { require_memory(fs::file_size(file), memory); });
  if (is_npy(file)) return {{file.stem(), npy_source(file, [file] { return read_file(file); }, memory)}};
  Sources sources;
  const auto place_of = [&](const std::string& name) { return fmt::format("{} ({})", file.string(), name); };
  if (!is_npz(file)) {
    const TensorFile contents = read_tensor_file(file);
    for (const auto& named : contents.tensors)
      sources[named.first] = {place_of(named.first), [tensor = named.second] { return array_of(tensor); }};
    return sources;
  }
  const auto bytes = std::make_shared<const std::string>(read_file(file));
  for (const auto& member : naming(file, [&] { return parse_npz(*bytes, memory); })) {
    const std::string place = place_of(member.first);
    // The member refers to the bytes, so they go with it.
    sources[member.first] =
        npy_source(place, [bytes, place, unpack = member.second] { return naming(place, unpack); }, memory);
  }
  return sources;
}

/// Arrays that were saved with no names, or with one of the user's own, are known by their number.
void name_by_position(Sources& sources, const DataOptions& options) {
  const SampleFormat& format = options.format;
  if (!format.other_inputs.empty()) return;
  if (sources.size() == 1 && !meaning_of(sources.begin()->first, options))
    sources = Sources{{format.input_name, sources.begin()->second}};
  if (sources.size() == 2 && sources.contains("arr_0") && sources.contains("arr_1"))
    sources = Sources{{format.input_name, sources["arr_0"]}, {format.target_name, sources["arr_1"]}};
}

/// For a message: the names that were `found`, and those that would do.
std::string naming_advice(const std::vector<std::string>& found, const DataOptions& options) {
  std::vector<std::string> inputs, targets;
  for (const auto& [name, role] : role_names(options)) {
    if (role.member != &PartSources::input && role.member != &PartSources::target) continue;
    std::vector<std::string>& names = role.member == &PartSources::input ? inputs : targets;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return fmt::format(
      "It has {}. The inputs may be named {}{}", found.empty() ? "no arrays" : in_quotes(found),
      fmt::join(inputs, ", "),
      options.format.has_target ? fmt::format("; and the targets {}", fmt::join(targets, ", ")) : "");
}

}  // namespace

bool is_array_file(const fs::path& file) { return is_npy(file) || has_named_arrays(file); }

bool holds_arrays(const fs::path& folder, const DataOptions& options) {
  return std::ranges::any_of(visible_entries(folder), [&](const fs::directory_entry& entry) {
    return !entry.is_directory() && is_piece(entry, options);
  });
}

Parts<PartSources> find_arrays(const fs::path& path, const DataOptions& options,
                               std::vector<std::string>& notices) {
  const SampleFormat& format = options.format;
  const bool folder = fs::is_directory(path);
  Parts<PartSources> parts;
  std::vector<std::string> skipped, found;
  for (const fs::directory_entry& entry :
       folder ? visible_entries(path) : std::vector{fs::directory_entry(path)}) {
    const fs::path& file = entry.path();
    if (folder && !is_piece(file, options)) {
      if (!is_array_file(file)) continue;
      skipped.push_back(file);
      found.push_back(file.filename());
      continue;
    }
    Sources sources = sources_in(file, options.memory);
    for (const auto& named : sources) found.push_back(named.first);
    name_by_position(sources, options);
    for (const auto& [name, source] : sources) {
      const std::optional<Meaning> meaning = meaning_of(name, options);
      if (!meaning) {
        skipped.push_back(source.place);
        continue;
      }
      if (!format.has_target && meaning->role.member == &PartSources::target) {
        notices.push_back(source.place + " is skipped, since the model takes no target");
        continue;
      }
      if (options.imported && meaning->role.member == &PartSources::lengths) {
        notices.push_back(source.place + " is skipped, since the model takes no lengths");
        continue;
      }
      const std::optional<Part> of_file = folder ? part_named(file.stem()) : std::nullopt;
      std::optional<PartSources>& part = parts[meaning->part.value_or(of_file.value_or(Part::train))];
      if (!part) part = PartSources();
      std::optional<ArraySource>& slot = meaning->role.in(*part);
      if (slot) reject(source.place, "ambiguous, since {} has a name that means the same", slot->place);
      slot = source;
    }
  }
  const bool none = !parts.train && !parts.validation && !parts.test;
  if (none && options.imported) {
    reject(path, "no array is named after the model's; it takes {}{}. {}", input_names(format),
           format.has_target ? " and " + in_quotes(format.target_name) : "", naming_advice(found, options));
  }
  if (none)
    reject(path,
           "no array has a usual name; use x and y, input and target, or x_train, y_train, x_test and "
           "y_test. {}",
           naming_advice(found, options));
  if (!options.test_only && format.has_target && (!parts.train || !parts.train->target)) {
    const bool named = format.input_name != SampleFormat().input_name || !format.other_inputs.empty();
    reject(path,
           "training needs inputs and targets, such as {}: in one .npz or safetensors file, "
           "or as .npy files in the folder that is given. {}",
           named ? input_names(format) + " and " + in_quotes(format.target_name) : "x_train and y_train",
           naming_advice(found, options));
  }
  if (!skipped.empty()) {
    notices.push_back(fmt::format("skipped {}{}, for want of a name such as x_train or y_train", skipped[0],
                                  skipped.size() > 1 ? fmt::format(" and {} more", skipped.size() - 1) : ""));
  }
  return parts;
}

}  // namespace plumb
