#include <algorithm>
#include <cmath>
#include <fmt/format.h>

#include "fields.h"
#include "json.h"
#include "naming.h"
#include "plumb/core/files.h"
#include "plumb/models/catalogue.h"
#include "plumb/models/imported.h"
#include "plumb/models/workload_file.h"

namespace plumb {
namespace {

constexpr size_t max_file_bytes = size_t{4} << 20;
constexpr size_t max_name_bytes = 200;

/// One member of an object, with what is needed to check it.
struct Field {
  std::string_view key;
  const Json& json;
  Rule rule;

  Field item(const Json& element) const { return {key, element, rule}; }
};

/// Reads the members of one object, as a visitor for fields().
class ObjectReader {
 public:
  /// `label` starts each message, and is empty for the workload itself. Paths start at `folder`.
  ObjectReader(const Json& json, std::string label, std::filesystem::path folder = {})
      : members_(json.as<Json::Object>()), label_(std::move(label)), folder_(std::move(folder)) {
    if (members_ == nullptr) fail(fmt::format("expected an object in {{}}, not {}", json.brief()));
  }

  template <class T>
  void operator()(std::string_view key, T& value, const Rule& rule = {}) {
    if (const Json* json = find(key, rule.required)) read({key, *json, rule}, value);
  }

  template <class T>
  void read_all(T& object) {
    fields(*this, object);
    // A misspelt key is also a missing one, and the spelling is the more useful thing to hear of.
    for (const auto& [key, json] : *members_) {
      if (std::ranges::find(keys_, key) != keys_.end()) continue;
      fail(fmt::format("unknown key {}; the keys here are {}", Json{key}.brief(), fmt::join(keys_, ", ")));
    }
    if (!missing_.empty()) fail(fmt::format("\"{}\" is missing", missing_));
  }

 private:
  [[noreturn]] void fail(const std::string& message) const {
    throw InputError(label_.empty() ? message : fmt::format("{}: {}", label_, message));
  }

  [[noreturn]] void refuse(const Field& field, std::string_view wanted) const {
    fail(fmt::format("\"{}\" must be {}, not {}", field.key, wanted, field.json.brief()));
  }

  const Json* find(std::string_view key, bool is_required) {
    keys_.push_back(key);
    const Json* found = nullptr;
    for (const auto& [name, json] : *members_) {
      if (name != key) continue;
      if (found != nullptr) fail(fmt::format("\"{}\" is given twice; remove the duplicate", key));
      found = &json;
    }
    if (found == nullptr && is_required && missing_.empty()) missing_ = key;
    // The type decides which other keys there are, so nothing more can be checked without it.
    if (found == nullptr && key == "type") fail("\"type\" is missing");
    return found;
  }

  template <class T>
  const T& expect(const Field& field, std::string_view wanted) const {
    const T* value = field.json.as<T>();
    if (value == nullptr) refuse(field, wanted);
    return *value;
  }

  double number(const Field& field, bool whole) const {
    const Rule& rule = field.rule;
    const auto* value = field.json.as<double>();
    if (value != nullptr && *value >= rule.least && *value <= rule.most &&
        (!whole || std::trunc(*value) == *value)) {
      return *value;
    }
    const std::string range = std::isfinite(rule.most) ? fmt::format(" from {} to {}", rule.least, rule.most)
                              : std::isfinite(rule.least) ? fmt::format(" that is {} or more", rule.least)
                                                          : "";
    refuse(field, (whole ? "a whole number" : "a number") + range);
  }

  size_t choice(const Field& field, std::span<const std::string_view> names) const {
    const auto* text = field.json.as<std::string>();
    const auto found = text != nullptr ? std::ranges::find(names, *text) : names.end();
    if (found == names.end()) refuse(field, fmt::format("one of {}", fmt::join(names, ", ")));
    return found - names.begin();
  }

  /// Makes `variant` hold the alternative that "type" names.
  template <class... Alternatives>
  void read_type(std::variant<Alternatives...>& variant) {
    const size_t index = choice({"type", *find("type", /*is_required=*/true), {}}, names_of(variant));
    size_t next = 0;
    ((next++ == index ? void(variant = Alternatives()) : void()), ...);
  }

  template <class T>
  std::vector<T> list(const Field& field, size_t fewest, size_t most, std::string_view wanted) {
    const auto& items = expect<Json::List>(field, wanted);
    if (items.size() < fewest || items.size() > most) refuse(field, wanted);
    std::vector<T> values(items.size());
    for (size_t i = 0; i < items.size(); ++i) read(field.item(items[i]), values[i]);
    return values;
  }

  void read(const Field& field, bool& value) { value = expect<bool>(field, "true or false"); }
  void read(const Field& field, double& value) { value = number(field, /*whole=*/false); }
  void read(const Field& field, int64_t& value) {
    value = static_cast<int64_t>(number(field, /*whole=*/true));
  }
  template <class T>
  void read(const Field& field, std::optional<T>& value) {
    read(field, value.emplace());
  }

  void read(const Field& field, std::string& value) {
    const std::string wanted =
        fmt::format("a text of 1 to {} bytes with no control characters", max_name_bytes);
    value = expect<std::string>(field, wanted);
    const bool has_control = std::ranges::any_of(value, [](unsigned char c) { return c < ' '; });
    if (value.empty() || value.size() > max_name_bytes || has_control) refuse(field, wanted);
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(const Field& field, Enum& value) {
    value = static_cast<Enum>(choice(field, names_of(value)));
  }

  void read(const Field& field, Size2& value) {
    if (field.json.as<double>() != nullptr) {
      read(field, value.h);
      value.w = value.h;
    } else {
      const auto sizes = list<int64_t>(field, 2, 2, "a whole number or [height, width]");
      value = {sizes[0], sizes[1]};
    }
  }

  void read(const Field& field, PixelRange& value) {
    const auto ends = list<int64_t>(field, 2, 2, "[black, white]");
    value = {ends[0], ends[1]};
  }

  void read(const Field& field, std::array<double, 2>& value) {
    std::ranges::copy(list<double>(field, 2, 2, "a list of two numbers"), value.begin());
  }

  void read(const Field& field, std::vector<double>& value) {
    value = list<double>(field, 0, SIZE_MAX, "a list with a number for each channel");
  }

  void read(const Field& field, std::vector<std::string>& value) {
    value = list<std::string>(field, 0, SIZE_MAX, "a list of names");
  }

  void read(const Field& field, Shape& value) {
    const auto sizes =
        list<int64_t>(field, 1, 3, "[features], [time, features] or [channels, height, width]");
    value = with_label("\"input\"", [&] { return Shape(sizes); });
  }

  void read(const Field& field,
            OneOf<Schedule, Resizing, ResizedCrop, Augmentation, Normalization> auto& value) {
    ObjectReader(field.json, fmt::format("\"{}\"", field.key)).read_all(value);
  }

  std::filesystem::path path_in(const Field& field, std::string_view wanted) const {
    const auto& path = expect<std::string>(field, wanted);
    if (path.empty() || path.find('\0') != std::string::npos) refuse(field, wanted);
    return folder_ / path;
  }

  void read(const Field& field, std::shared_ptr<const ImportedModel>& value) {
    value = ImportedModel::read(path_in(field, "the path of a graph file"));
  }

  /// Absolute, so that a copy of the workload in another folder finds it too.
  void read(const Field& field, std::filesystem::path& value) {
    value = std::filesystem::absolute(path_in(field, "the path of a file"));
  }

  void read(const Field& field, std::vector<NamedGroup>& value) {
    for (const Json& json : expect<Json::List>(field, "a list of groups")) {
      ObjectReader reader(json, fmt::format("parameter group {}", value.size()));
      reader.read_all(value.emplace_back());
    }
  }

  void read(const Field& field, OptimizerOptions& value) {
    ObjectReader reader(field.json, "\"optimizer\"");
    reader.read_type(value);
    std::visit([&](auto& options) { reader.read_all(options); }, value);
  }

  void read(const Field& field, spec::Layers& value) {
    value = layers(field, layer_name_.empty() ? "" : name_within(layer_name_, field.key));
  }

  void read(const Field& field, std::vector<spec::Layers>& value) {
    constexpr std::string_view wanted = "a list of lists of layers";
    for (const Json& branch : expect<Json::List>(field, wanted)) {
      expect<Json::List>(field.item(branch), wanted);
      value.push_back(
          layers(field.item(branch), name_within(name_within(layer_name_, field.key), value.size())));
    }
  }

  spec::Layers layers(const Field& field, const std::string& scope) const {
    spec::Layers found;
    for (const Json& json : expect<Json::List>(field, "a list of layers")) {
      const std::string position = name_within(scope, found.size());
      spec::Layer& layer = found.emplace_back();
      ObjectReader reader(json, fmt::format("layer \"{}\"", position));
      reader("name", layer.name);
      reader.layer_name_ = layer.name.empty() ? position : layer.name;
      reader.label_ = fmt::format("layer \"{}\"", reader.layer_name_);
      reader.read_type(layer.kind);
      reader.label_ = layer_label(reader.layer_name_, layer.type_name());
      std::visit([&](auto& kind) { reader.read_all(kind); }, layer.kind);
    }
    return found;
  }

  const Json::Object* members_;
  std::string label_;
  std::filesystem::path folder_;
  /// Empty unless the object is a layer.
  std::string layer_name_;
  std::vector<std::string_view> keys_;
  std::string_view missing_;
};

void check_size(uintmax_t bytes) {
  if (bytes > max_file_bytes) {
    throw InputError(
        fmt::format("it has {} bytes, but a workload file may have at most {}", bytes, max_file_bytes));
  }
}

/// What is often given in place of a workload file.
void refuse_look_alikes(const std::filesystem::path& path) {
  if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable)) {
    throw InputError(fmt::format("{} is a folder; give a workload file, such as {}", path.string(),
                                 (path / "workload.json").string()));
  }
  for (const char* extension : {".py", ".pt", ".pth", ".pt2", ".onnx"}) {
    if (path.extension() != extension) continue;
    throw InputError(fmt::format(
        "{0} is no workload file; run `plumb import {0} --out DIR`, and then give DIR/workload.json",
        path.string()));
  }
}

}  // namespace

Workload parse_workload(std::string_view json, const std::filesystem::path& source) {
  return with_label(source.string(), [&] {
    check_size(json.size());
    Workload workload{.name = source.stem().string()};
    const Json tree = Json::parse(json);
    ObjectReader(tree, "", source.parent_path()).read_all(workload);
    if (workload.graph) workload.input = workload.graph->summary.format.input;
    summarize(workload);
    return workload;
  });
}

Workload load_workload(const std::string& name_or_path) {
  std::vector<std::string_view> names;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.workload.name == name_or_path) return entry.workload;
    names.push_back(entry.workload.name);
  }
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(name_or_path, error);
  if (error == std::errc::no_such_file_or_directory) {
    throw InputError(
        fmt::format("unknown workload \"{}\": there is no such file, and the built-in ones are {}. A study's "
                    "model, such as transformers/gpt, goes through `plumb import` first, and a whole study "
                    "takes --study",
                    name_or_path, fmt::join(names, ", ")));
  }
  refuse_look_alikes(name_or_path);
  // read_file() explains any other error.
  if (!error) with_label(name_or_path, [&] { check_size(bytes); });
  return parse_workload(read_file(name_or_path), name_or_path);
}

}  // namespace plumb
