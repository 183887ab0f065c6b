#include <algorithm>
#include <fmt/format.h>

#include "arrays/array.h"
#include "memory_limit.h"
#include "plumb/core/files.h"
#include "plumb/core/tensor_file.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using Role = std::optional<ArraySource> PartSources::*;
using Sources = std::map<std::string, ArraySource>;

struct Meaning {
  Role role;
  std::optional<Part> part;
};

/// Such as "x_train", "trainX", "Test-Labels" or "input".
std::optional<Meaning> meaning_of(const std::string& name) {
  constexpr Role input = &PartSources::input, target = &PartSources::target;
  static const std::map<std::string, Role> roles{{"x", input},
                                                 {"input", input},
                                                 {"inputs", input},
                                                 {"image", input},
                                                 {"images", input},
                                                 {"features", input},
                                                 {"data", input},
                                                 {"y", target},
                                                 {"target", target},
                                                 {"targets", target},
                                                 {"label", target},
                                                 {"labels", target},
                                                 {"lengths", &PartSources::lengths}};
  std::string word = lower_case(name);
  std::erase_if(word,
                [](char letter) { return std::string_view("_-. ").find(letter) != std::string_view::npos; });
  for (const auto& [key, role] : roles) {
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
bool is_piece(const fs::path& file) {
  return is_npy(file) ? meaning_of(file.stem()).has_value()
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
void name_by_position(Sources& sources) {
  if (sources.size() == 1 && !meaning_of(sources.begin()->first))
    sources = Sources{{"x", sources.begin()->second}};
  if (sources.size() == 2 && sources.contains("arr_0") && sources.contains("arr_1"))
    sources = Sources{{"x", sources["arr_0"]}, {"y", sources["arr_1"]}};
}

}  // namespace

bool is_array_file(const fs::path& file) { return is_npy(file) || has_named_arrays(file); }

bool holds_arrays(const fs::path& folder) { return leads_to(is_piece, folder, /*depth=*/0); }

Parts<PartSources> find_arrays(const fs::path& path, int64_t memory, std::vector<std::string>& notices) {
  const bool folder = fs::is_directory(path);
  Parts<PartSources> parts;
  std::vector<std::string> skipped;
  for (const fs::directory_entry& entry :
       folder ? visible_entries(path) : std::vector{fs::directory_entry(path)}) {
    const fs::path& file = entry.path();
    if (folder && !is_piece(file)) {
      if (is_array_file(file)) skipped.push_back(file);
      continue;
    }
    Sources sources = sources_in(file, memory);
    name_by_position(sources);
    for (const auto& [name, source] : sources) {
      const std::optional<Meaning> meaning = meaning_of(name);
      if (!meaning) {
        skipped.push_back(source.place);
        continue;
      }
      const std::optional<Part> of_file = folder ? part_named(file.stem()) : std::nullopt;
      std::optional<PartSources>& part = parts[meaning->part.value_or(of_file.value_or(Part::train))];
      if (!part) part = PartSources();
      std::optional<ArraySource>& slot = (*part).*meaning->role;
      if (slot) reject(source.place, "ambiguous, since {} has a name that means the same", slot->place);
      slot = source;
    }
  }
  if (!parts.train && !parts.validation && !parts.test)
    reject(
        path,
        "no array has a usual name; use x and y, input and target, or x_train, y_train, x_test and y_test");
  if (!skipped.empty()) {
    notices.push_back(fmt::format("skipped {}{}, for want of a name such as x_train or y_train", skipped[0],
                                  skipped.size() > 1 ? fmt::format(" and {} more", skipped.size() - 1) : ""));
  }
  return parts;
}

}  // namespace plumb
