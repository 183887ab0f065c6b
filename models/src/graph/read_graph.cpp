#include <algorithm>
#include <fmt/format.h>
#include <set>

#include "graph/members.h"
#include "graph/program.h"
#include "naming.h"
#include "plumb/core/files.h"

namespace plumb {
namespace graph {
namespace {

constexpr int64_t newest_version = 1;
constexpr size_t max_file_bytes = size_t{16} << 20;
constexpr size_t max_nodes = 50'000;
constexpr size_t max_tensor_names = 20'000;
constexpr int64_t max_stored_values = int64_t{1} << 31;
constexpr int64_t max_rows = std::numeric_limits<int32_t>::max();

void check_size(uintmax_t bytes) {
  if (bytes > max_file_bytes) {
    throw InputError(
        fmt::format("it has {} bytes, but a graph file may have at most {}", bytes, max_file_bytes));
  }
}

/// Before any other key, since a newer file may have new ones.
void check_version(const Json& tree) {
  constexpr std::string_view key = "plumb_graph_version";
  const Json::Object none;
  const Json::Object& members = tree.as<Json::Object>() != nullptr ? *tree.as<Json::Object>() : none;
  const auto found = std::ranges::find(members, key, &Json::Member::key);
  if (found == members.end() || found->value.whole.value_or(0) < 1)
    throw InputError(fmt::format("it has no \"{}\" of 1 or more, so it is no graph file", key));
  if (*found->value.whole > newest_version) {
    throw InputError(fmt::format(
        "it is a graph file of version {}, and this Plumb reads up to {}; upgrade, or import the model again",
        *found->value.whole, newest_version));
  }
}

Shape read_shape(const Members& object, size_t most_axes) {
  std::vector<int64_t> sizes;
  for (const Json& size : object.list("shape", 0, most_axes)) {
    if (!size.whole) throw InputError(fmt::format("\"shape\" must have whole numbers, not {}", size.brief()));
    sizes.push_back(*size.whole);
  }
  return Shape(sizes);
}

void read_rows(const Members& file, ImportedModel& model) {
  const Json::List& ends = file.list("rows", 2, 2);
  model.least_rows = ends[0].whole.value_or(0);
  if (ends[1].as<std::nullptr_t>() == nullptr) model.most_rows = ends[1].whole.value_or(0);
  if (model.least_rows < 1 || model.least_rows > max_rows || !model.takes_rows(model.least_rows))
    throw InputError("\"rows\" must be [least, most], from 1 up, with null for no most");
}

InputFormat read_input(const Members& object, std::set<std::string>& names) {
  InputFormat input{.name = object.text("name"),
                    .shape = read_shape(object, Shape::max_rank - 1),
                    .vocabulary = object.has("limit") ? object.whole("limit", 1, INT64_MAX) : 0};
  if (input.name.empty() || !names.insert(input.name).second)
    throw InputError("\"name\" must differ from those of the other inputs, and not be empty");
  Frame none;
  input.is_probability = object.has("probability") && with_label("\"probability\"", [&] {
                           return Argument{object["probability"], none}.flag();
                         });
  if (input.is_probability && input.vocabulary != 0 && input.vocabulary != 2)
    throw InputError(R"(a "probability" of whole numbers must have a "limit" of 2)");
  return input;
}

void read_format(const Members& file, ImportedModel& model) {
  std::set<std::string> names;
  std::vector<InputFormat> inputs;
  for (const Json& json : file.list("inputs", 1, SampleFormat::max_inputs)) {
    inputs.push_back(with_label(fmt::format("input {}", inputs.size()), [&] {
      return read_input(Members(json, {"name", "shape", "limit", "probability"}), names);
    }));
  }
  SampleFormat& format = model.summary.format;
  format.input = inputs[0].shape;
  format.vocabulary = inputs[0].vocabulary;
  format.input_is_probability = inputs[0].is_probability;
  format.input_name = inputs[0].name;
  format.other_inputs.assign(inputs.begin() + 1, inputs.end());
  format.has_target = file.has("target");
  if (!format.has_target) return;
  with_label("\"target\"", [&] {
    const Members object(file["target"], {"name", "shape", "limit", "ignored", "probability", "output"});
    const InputFormat target = read_input(object, names);
    format.target_name = target.name;
    format.classes = target.vocabulary;
    (format.classes > 0 ? format.labels : format.target) = target.shape;
    format.target_is_probability = target.is_probability;
    if (object.has("output")) {
      if (!target.is_probability) throw InputError(R"("output" is for a target that is a "probability")");
      Frame none;
      model.binary_output = static_cast<BinaryOutput>(with_label(
          "\"output\"", [&] { return Argument{object["output"], none}.choice({"logit", "probability"}); }));
    }
    if (!object.has("ignored")) return;
    if (format.classes == 0) throw InputError(R"("ignored" is for a target that has a "limit")");
    format.ignored_label = object.whole("ignored", INT64_MIN, INT64_MAX);
  });
}

StoredTensor read_tensor(const Json& json) {
  const Members object(json, {"names", "role", "dtype", "shape"});
  Frame none;
  const size_t role = with_label(
      "\"role\"", [&] { return Argument{object["role"], none}.choice({"parameter", "buffer", "constant"}); });
  const DType dtype = with_label("\"dtype\"", [&] { return parse<DType>({object["dtype"], none}); });
  StoredTensor tensor{object.names("names", 1, max_tensor_names),
                      static_cast<StoredTensor::Role>(role),
                      {read_shape(object, Shape::max_rank), dtype}};
  // No optimiser could train it, and no precision may round it.
  if (tensor.role == StoredTensor::parameter && !is_floating(dtype)) tensor.role = StoredTensor::buffer;
  return tensor;
}

std::vector<StoredTensor> read_tensors(const Members& file) {
  std::vector<StoredTensor> tensors;
  std::set<std::string> names;
  int64_t values = 0;
  for (const Json& json : file.list("tensors", 0, max_tensor_names)) {
    with_label(fmt::format("tensor {}", tensors.size()), [&] {
      const StoredTensor& tensor = tensors.emplace_back(read_tensor(json));
      for (const std::string& name : tensor.names) {
        if (!names.insert(name).second) throw InputError(fmt::format("the name \"{}\" is taken", name));
        // A saved file has the values once for each name.
        values += tensor.type.shape.count();
      }
      if (names.size() > max_tensor_names)
        throw InputError(fmt::format("a model's tensors may have {} names in all", max_tensor_names));
      if (values > max_stored_values) {
        throw InputError(
            fmt::format("it brings the model to {} values, but the limit is {}", values, max_stored_values));
      }
    });
  }
  return tensors;
}

Node read_node(const Json& json) {
  const Members object(json, {"op", "args", "results", "module"});
  const auto op = functions().find(object.text("op"));
  if (op == functions().end()) throw InputError(fmt::format("unknown op {}", object["op"].brief()));
  return {.op = &*op,
          .arguments = {object.list("args", 0, 16)},
          .results = object.names("results", 0, max_list),
          .module = object.has("module") ? object.text("module") : ""};
}

Pass read_pass(const Members& file, std::string_view name) {
  const Json& json = file[name];
  Pass pass{.name = name, .nodes = {}, .output = {}, .loss = {}};
  const Json::List* nodes = with_label(fmt::format("\"{}\"", name), [&] {
    const Members object(json, {"nodes", "output", "loss"});
    pass.output = object.text("output");
    pass.loss = object.text("loss");
    return &object.list("nodes", 0, max_nodes);
  });
  for (const Json& node : *nodes) {
    pass.nodes.push_back(
        with_label(fmt::format("{} node {}", name, pass.nodes.size()), [&] { return read_node(node); }));
  }
  return pass;
}

/// FNV-1a.
uint64_t fingerprint_of(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

}  // namespace
}  // namespace graph

std::shared_ptr<const ImportedModel> ImportedModel::read(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  // read_file() explains an error.
  if (!error) with_label(path.string(), [&] { graph::check_size(bytes); });
  return parse(read_file(path), path);
}

std::shared_ptr<const ImportedModel> ImportedModel::parse(std::string_view json,
                                                          const std::filesystem::path& path) {
  return with_label(path.string(), [&] {
    graph::check_size(json.size());
    const Json tree = Json::parse(json);
    graph::check_version(tree);
    const graph::Members file(
        tree, {"plumb_graph_version", "rows", "inputs", "target", "tensors", "train", "eval"});
    // The file's own name is kept, since a link's weights lie beside the link.
    const std::filesystem::path whole = std::filesystem::absolute(path);
    ImportedModel model{.path = std::filesystem::weakly_canonical(whole.parent_path()) / whole.filename(),
                        .fingerprint = graph::fingerprint_of(json)};
    graph::read_rows(file, model);
    graph::read_format(file, model);
    graph::Program program{.tensors = graph::read_tensors(file),
                           .train = graph::read_pass(file, "train"),
                           .eval = graph::read_pass(file, "eval")};
    graph::check(program, model);
    model.program = std::make_shared<const graph::Program>(std::move(program));
    return std::make_shared<const ImportedModel>(std::move(model));
  });
}

void ImportedModel::require_rows(int64_t rows, std::string_view what) const {
  if (takes_rows(rows)) return;
  const std::string range = !most_rows                ? fmt::format("{} or more", least_rows)
                            : most_rows == least_rows ? fmt::format("exactly {}", least_rows)
                                                      : fmt::format("{} to {}", least_rows, *most_rows);
  throw InputError(fmt::format(
      "{} has {} row{}, but the imported model takes {}, since its code depends on the number of rows; "
      "have it take that number from its input, as in x.size(0), and import it again, or give data whose "
      "batches all fit",
      what, rows, rows == 1 ? "" : "s", range));
}

}  // namespace plumb
