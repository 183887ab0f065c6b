#include <fmt/format.h>

#include "fields.h"
#include "json.h"
#include "plumb/models/imported.h"
#include "plumb/models/workload_file.h"

namespace plumb {
namespace {

/// Such as "[\n  a,\n  b\n]". Items may have lines of their own.
std::string on_lines(char open, const std::vector<std::string>& items, char close) {
  if (items.empty()) return {open, close};
  std::string text{open};
  for (const char c : fmt::format("\n{}", fmt::join(items, ",\n"))) {
    text += c;
    if (c == '\n') text += "  ";
  }
  return text + '\n' + close;
}

/// Collects the members of one object, as a visitor for fields().
struct ObjectWriter {
  std::vector<std::string> members;

  template <class T>
  void operator()(std::string_view key, T&& value, const Rule& rule = {}) {
    if (!rule.unused) members.push_back(fmt::format("\"{}\": {}", key, text(value)));
  }

  template <class T>
  std::string on_one_line(T& object) {
    fields(*this, object);
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }

  static std::string text(OneOf<bool, int64_t> auto value) { return fmt::to_string(value); }
  static std::string text(std::string_view value) { return Json::quote(value); }
  static std::string text(const std::shared_ptr<const ImportedModel>& model) {
    return Json::quote(model->path.string());
  }
  static std::string text(const OneOf<std::filesystem::path> auto& path) {
    return Json::quote(path.string());
  }
  static std::string text(const PixelRange& range) {
    return fmt::format("[{}, {}]", range.black, range.white);
  }

  template <class T>
  static std::string text(const std::optional<T>& value) {
    T given = value.value_or(T());
    return text(given);
  }

  /// The shortest that reads back exactly, and never one that another language would read as an integer.
  static std::string text(double value) {
    const std::string digits = fmt::to_string(value);
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  static std::string text(Enum value) {
    return text(names_of(value)[static_cast<size_t>(value)]);
  }

  static std::string text(const Size2& size) {
    return size.h == size.w ? text(size.h) : fmt::format("[{}, {}]", size.h, size.w);
  }

  static std::string text(
      OneOf<Shape, std::array<double, 2>, std::vector<double>, std::vector<std::string>> auto& values) {
    std::vector<std::string> items;
    items.reserve(std::ranges::distance(values));
    for (const auto& value : values) items.push_back(text(value));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }

  static std::string text(
      OneOf<spec::Layers, std::vector<spec::Layers>, std::vector<NamedGroup>> auto& list) {
    std::vector<std::string> items;
    items.reserve(list.size());
    for (auto& item : list) items.push_back(text(item));
    return on_lines('[', items, ']');
  }

  static std::string text(
      OneOf<Schedule, Resizing, ResizedCrop, Augmentation, Normalization, NamedGroup> auto& object) {
    return ObjectWriter().on_one_line(object);
  }

  static std::string text(OneOf<OptimizerOptions> auto& optimizer) {
    ObjectWriter writer;
    writer("type", name_of(optimizer));
    return std::visit([&](auto& options) { return writer.on_one_line(options); }, optimizer);
  }

  static std::string text(OneOf<spec::Layer> auto& layer) {
    ObjectWriter writer;
    writer("type", layer.type_name());
    writer("name", layer.name, {.unused = layer.name.empty()});
    return std::visit([&](auto& kind) { return writer.on_one_line(kind); }, layer.kind);
  }
};

}  // namespace

std::string to_json(const Workload& workload) {
  // fields() also serves reading, so it takes what it may change.
  Workload copy = workload;
  ObjectWriter writer;
  fields(writer, copy);
  return on_lines('{', writer.members, '}') + '\n';
}

}  // namespace plumb
