#include "numbered_classes.h"

#include <nlohmann/json.hpp>

#include "readers.h"

namespace plumb {

NumberedClasses::NumberedClasses(const DataOptions& options)
    : saved_(options.encoding ? options.encoding->classes : std::vector<std::string>()),
      ignored_(options.format.ignored_label),
      unused_(!options.format.has_target),
      count_(saved_.empty() ? options.format.classes : std::ssize(saved_)),
      fixed_(options.test_only || !saved_.empty()) {}

void NumberedClasses::admit(const std::filesystem::path& file, std::span<const int64_t> labels) {
  if (unused_) return;
  const int64_t limit = fixed_ ? count_ : std::max(count_, max_count);
  for (size_t sample = 0; sample < labels.size(); ++sample) {
    const int64_t label = labels[sample];
    if (label == ignored_) continue;
    if (label < 0 || label >= limit) {
      reject(file, "label {} of sample {} is out of range: the classes are 0 to {}", label, sample,
             limit - 1);
    }
    count_ = std::max(count_, label + 1);
  }
}

void NumberedClasses::describe(Data& data, std::vector<std::string> names) const {
  // An imported model may take whole numbers that are no classes, up to any limit.
  if (unused_ || count_ > max_count) return;
  if (!saved_.empty()) names = saved_;
  while (std::ssize(names) < count_) names.push_back(std::to_string(names.size()));
  names.resize(count_);
  data.format.classes = count_;
  data.encoding.classes = std::move(names);
}

void check_class_name(const std::filesystem::path& path, const std::string& name) {
  try {
    nlohmann::json(name).dump();
  } catch (const nlohmann::json::type_error&) {
    reject(path, "the name of a class is not UTF-8; rename it");
  }
}

}  // namespace plumb
