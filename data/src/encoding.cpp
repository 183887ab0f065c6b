#include "plumb/data/encoding.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace plumb {
namespace {

using Json = nlohmann::json;

constexpr const char* classes_key = "plumb_classes";
constexpr const char* vocabulary_key = "plumb_vocabulary";

}  // namespace

Metadata Encoding::to_metadata() const {
  Metadata metadata;
  if (!classes.empty()) metadata[classes_key] = Json(classes).dump();
  if (vocabulary) metadata[vocabulary_key] = vocabulary->text();
  return metadata;
}

Encoding Encoding::from_metadata(const Metadata& metadata) {
  Encoding encoding;
  try {
    if (metadata.contains(classes_key)) Json::parse(metadata.at(classes_key)).get_to(encoding.classes);
  } catch (const Json::exception&) {
    throw InputError(fmt::format("the weights' {} is not a list of names", classes_key));
  }
  if (metadata.contains(vocabulary_key))
    encoding.vocabulary = Vocabulary::from_text(metadata.at(vocabulary_key));
  return encoding;
}

}  // namespace plumb
