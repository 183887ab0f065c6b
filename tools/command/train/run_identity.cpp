#include "train/run_identity.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "plumb/core/random.h"
#include "plumb/models/imported.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t most_differences = 3;

std::string shown(const Json& value) {
  if (value.is_null()) return "absent";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// Of two objects whose members are single values.
void add_differences(const Json& saved, const Json& given, std::string_view owner,
                     std::vector<std::string>& found) {
  Json both = saved;
  both.update(given);
  for (const auto& member : both.items()) {
    const Json before = saved.value(member.key(), Json());
    const Json now = given.value(member.key(), Json());
    if (before != now && found.size() < most_differences)
      found.push_back(fmt::format("{}{} is {}, not {}", owner, member.key(), shown(before), shown(now)));
  }
}

/// In place of its path, so that its folder may move.
std::string contents_of(const ImportedModel& model) {
  std::error_code unreadable;
  const bool has_constants = std::filesystem::exists(model.constants_path(), unreadable);
  return fmt::format("{:016x}{}", model.fingerprint,
                     has_constants ? "-" + digest_of(read_tensor_file(model.constants_path()).tensors) : "");
}

}  // namespace

std::string RunIdentity::text() const {
  Workload nameless = workload;
  nameless.name = "run";
  // The data's fingerprint has these, where they matter.
  nameless.images = {};
  Json described = Json::parse(to_json(nameless));
  described.erase("name");
  described.erase("batch");
  // Its folder may move, and the data's fingerprint covers its ids.
  described.erase("tokenizer");
  if (workload.graph) described["graph"] = contents_of(*workload.graph);
  const Json identity = {{"run",
                          {{"data set", data},
                           {"number of training samples", training_samples},
                           {"seed", seed},
                           {"batch size", workload.batch},
                           {"precision", name_of(precision)},
                           {"digest of --weights", start_weights}}},
                         {"workload", described}};
  return identity.dump();
}

std::string RunIdentity::difference_from(const std::string& saved) const {
  std::vector<std::string> found;
  try {
    const Json before = Json::parse(saved);
    const Json now = Json::parse(text());
    add_differences(before.at("run"), now["run"], "its ", found);
    add_differences(before.at("workload").flatten(), now["workload"].flatten(), "its workload's ", found);
  } catch (const Json::exception&) {
    return "its description is missing or damaged";
  }
  return fmt::format("{}", fmt::join(found, "; "));
}

std::string RunIdentity::data_in(const std::string& saved) {
  try {
    return Json::parse(saved).at("run").at("data set");
  } catch (const Json::exception&) {
    return {};
  }
}

std::string digest_of(const TensorMap& tensors) {
  uint64_t digest = 0;
  for (const auto& [name, tensor] : tensors) {
    for (const char letter : name) digest = random_at(digest, static_cast<unsigned char>(letter));
    std::vector<uint64_t> words(tensor.type().bytes() / sizeof(uint64_t) + 1);
    tensor.to_bytes(std::as_writable_bytes(std::span(words)).first(tensor.type().bytes()));
    for (const uint64_t word : words) digest = random_at(digest, word);
  }
  return fmt::format("{:016x}", digest);
}

}  // namespace plumb::cli
