#include "plumb/models/adaptation.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "plumb/models/imported.h"

namespace plumb {
namespace {

constexpr const char* adaptation_key = "plumb_adaptation";

/// The last layer but for those that keep any shape and have no weights, if it is a linear one.
std::optional<size_t> head_position(const spec::Layers& layers) {
  const auto only_maps_values = []<class Kind>(const Kind& /*layer*/) {
    return std::is_same_v<Kind, spec::ReLU> || std::is_same_v<Kind, spec::Tanh> ||
           std::is_same_v<Kind, spec::Sigmoid> || std::is_same_v<Kind, spec::Dropout>;
  };
  size_t end = layers.size();
  while (end > 0 && std::visit(only_maps_values, layers[end - 1].kind)) --end;
  if (end == 0 || !std::holds_alternative<spec::Linear>(layers[end - 1].kind)) return std::nullopt;
  return end - 1;
}

std::string name_at(const spec::Layers& layers, size_t position) {
  return layers[position].name.empty() ? std::to_string(position) : layers[position].name;
}

int64_t outputs_of(const SampleFormat& format) {
  if (format.classes > 0) return format.classes;
  return format.target.rank() > 0 ? format.target[-1] : 1;
}

std::vector<int64_t> sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Its weights must load back into the module, so nothing in it may change.
void require_fit_as_imported(const Workload& workload, const SampleFormat& data) {
  const SampleFormat& model = workload.graph->summary.format;
  if (data.input != model.input) {
    throw InputError(
        fmt::format("the data's samples are {}, but {} was imported for {}; give the model file's \"inputs\" "
                    "the data's shape, and import it again",
                    data.input.text(), workload.name, model.input.text()));
  }
  if (model.classes > 0 && data.classes > model.classes) {
    throw InputError(
        fmt::format("the data has {} classes, but {} was imported with {}; give the model file's \"model\" "
                    "{} outputs, and import it again",
                    data.classes, workload.name, model.classes, data.classes));
  }
}

}  // namespace

std::optional<std::string> head_name(const Workload& workload) {
  const std::optional<size_t> position = head_position(workload.layers);
  if (!position) return std::nullopt;
  return name_at(workload.layers, *position);
}

std::optional<std::string> embedding_name(const Workload& workload) {
  if (workload.layers.empty() || !std::holds_alternative<spec::Embedding>(workload.layers.front().kind))
    return std::nullopt;
  return name_at(workload.layers, 0);
}

Adaptation Adaptation::between(const Workload& workload, const Data& data) {
  const Summary summary = summarize(workload);
  Adaptation needed;
  if (workload.graph) {
    require_fit_as_imported(workload, data.format);
    return needed;
  }
  if (data.format.input != summary.format.input) needed.input = data.format.input;
  if (outputs_of(data.format) != outputs_of(summary.format)) needed.outputs = outputs_of(data.format);
  if (data.embedding.defined() &&
      data.embedding.shape() != Shape{summary.format.vocabulary, summary.layers.front().output[-1]})
    needed.embedding = data.embedding.shape();
  return needed;
}

Workload Adaptation::apply_to(Workload workload) const {
  try {
    if (workload.graph && (input || outputs || embedding))
      throw InputError("it is imported, so change the model file and import it again");
    workload.input = input.value_or(workload.input);
    if (outputs) {
      const std::optional<size_t> head = head_position(workload.layers);
      if (!head) throw InputError("its last layer is not a linear one, so change the workload file");
      std::get<spec::Linear>(workload.layers[*head].kind).features = *outputs;
    }
    if (embedding) {
      if (!embedding_name(workload)) throw InputError("its first layer is not an embedding");
      workload.layers.front().kind = spec::Embedding{(*embedding)[0], (*embedding)[1]};
    }
    summarize(workload);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} cannot be given {}: {}", workload.name, text(), error.what()));
  }
  return workload;
}

std::string Adaptation::text() const {
  std::vector<std::string> parts;
  if (input) parts.push_back("an input of " + input->text());
  if (embedding) parts.push_back("an embedding of " + embedding->text());
  if (outputs) parts.push_back(fmt::format("{} output{}", *outputs, *outputs == 1 ? "" : "s"));
  return fmt::format("{}", fmt::join(parts, ", "));
}

Metadata Adaptation::to_metadata() const {
  nlohmann::json sizes;
  if (input) sizes["input"] = sizes_of(*input);
  if (outputs) sizes["outputs"] = *outputs;
  if (embedding) sizes["embedding"] = sizes_of(*embedding);
  if (sizes.empty()) return {};
  return {{adaptation_key, sizes.dump()}};
}

Adaptation Adaptation::from_metadata(const Metadata& metadata) {
  Adaptation saved;
  if (!metadata.contains(adaptation_key)) return saved;
  try {
    const nlohmann::json sizes = nlohmann::json::parse(metadata.at(adaptation_key));
    if (sizes.contains("input")) saved.input = Shape(sizes["input"].get<std::vector<int64_t>>());
    if (sizes.contains("outputs")) saved.outputs = sizes["outputs"].get<int64_t>();
    if (sizes.contains("embedding"))
      saved.embedding = Shape(sizes["embedding"].get<std::array<int64_t, 2>>());
  } catch (const nlohmann::json::exception&) {
    throw InputError(fmt::format("its {} is damaged", adaptation_key));
  }
  return saved;
}

}  // namespace plumb
