#include "graph/graph_module.h"

#include <algorithm>
#include <fmt/core.h>

#include "graph/program.h"
#include "naming.h"

namespace plumb::graph {
namespace {

bool is_counter(const StoredTensor& stored) {
  return stored.role == StoredTensor::buffer && stored.names[0].ends_with("num_batches_tracked") &&
         stored.type == TensorType{{}, DType::int64};
}

/// The file's own tensor if it has the right type, so that a large model is in memory once.
Tensor take(const StoredTensor& stored, const TensorMap& file) {
  const auto name = std::ranges::find_if(stored.names, [&](const auto& each) { return file.contains(each); });
  if (name == stored.names.end()) {
    if (is_counter(stored)) return Tensor::zeros({}, DType::int64);
    throw InputError(fmt::format("\"{}\" is missing; import the model again", stored.names[0]));
  }
  const Tensor& tensor = file.at(*name);
  if (tensor.shape() != stored.type.shape) {
    throw InputError(fmt::format("\"{}\" is {}, but the graph file has {}; import the model again", *name,
                                 tensor.type().text(), stored.type.text()));
  }
  return tensor.dtype() == stored.type.dtype ? tensor : tensor.to(stored.type.dtype);
}

}  // namespace

GraphModule::GraphModule(std::shared_ptr<const ImportedModel> model, bool random_ops, uint64_t seed)
    : model_(std::move(model)) {
  std::map<std::filesystem::path, TensorMap> files;
  for (const StoredTensor& stored : model_->program->tensors) {
    const std::filesystem::path path =
        stored.role == StoredTensor::constant ? model_->constants_path() : model_->weights_path();
    if (!files.contains(path)) files[path] = read_tensor_file(path).tensors;
    const Tensor tensor = with_label(path.string(), [&] { return take(stored, files[path]); });
    tensors_[stored.names[0]] = tensor;
    for (const std::string& name : stored.names) {
      if (is_counter(stored)) {
        add_counter(name, tensor);
      } else if (stored.role == StoredTensor::buffer) {
        add_buffer(name, tensor);
      } else if (stored.role == StoredTensor::parameter) {
        add_parameter(name, tensor);
      }
    }
  }
  fix_names();
  if (!random_ops) return;
  training_generator_ = add_generator(random_at(seed, 0));
  evaluation_generator_ = make_generator(random_at(seed, 1));
}

TensorMap GraphModule::given_values(const Tensor& x, const Context& context) const {
  const SampleFormat& format = model_->summary.format;
  const int64_t rows = x.shape().rank() > 0 ? x.shape()[0] : 1;
  TensorMap values;
  const auto give = [&](const std::string& name, const Tensor& tensor, const TensorType& type) {
    if (widened(tensor.type()) != type) {
      throw InputError(
          fmt::format("the model's \"{}\" must be {}, not {}", name, type.text(), tensor.type().text()));
    }
    values[given_name(name)] = tensor;
  };
  give(format.input_name, x, format.input_type(rows));
  model_->require_rows(rows, "the batch");
  if (context.other_inputs.size() > format.other_inputs.size()) {
    throw InputError(fmt::format("the model has {} inputs after its first, not {}",
                                 format.other_inputs.size(), context.other_inputs.size()));
  }
  for (size_t i = 0; i < format.other_inputs.size(); ++i) {
    give(format.other_inputs[i].name, i < context.other_inputs.size() ? context.other_inputs[i] : Tensor(),
         format.other_inputs[i].type(rows));
  }
  if (format.has_target && context.target.defined())
    give(format.target_name, context.target, format.target_type(rows));
  return values;
}

Tensor GraphModule::forward(const Tensor& x, const Context& context) const {
  const Program& program = *model_->program;
  const SampleFormat& format = model_->summary.format;
  const bool trains = context.mode == Mode::train;
  const Pass& pass = trains ? program.train : program.eval;
  TensorMap values = given_values(x, context);
  values.insert(tensors_.begin(), tensors_.end());

  Frame frame{.find = [&](const std::string& name) { return values.at(name); },
              .rows = x.shape()[0],
              .generator = trains ? training_generator_ : evaluation_generator_};
  for (const Node& node : pass.nodes) {
    if (node.needs_target && !context.target.defined()) continue;
    const Tensors made = with_label(pass.label(node), [&] { return node.call(frame); });
    for (size_t i = 0; i < made.size(); ++i) values[node.results[i]] = made[i];
  }

  if (!values.contains(pass.output)) {
    throw InputError(fmt::format("the model makes its output from its target, so it needs \"{}\" to predict",
                                 format.target_name));
  }
  Tensor output = values.at(pass.output);
  if (context.loss != nullptr && values.contains(pass.loss)) {
    context.loss->value = values.at(pass.loss);
    context.loss->ignored_label = format.ignored_label;
    if (!trains && model_->class_axis && context.target.defined())
      context.loss->classes = argmax(output, *model_->class_axis);
    if (!trains && model_->binary_output && context.target.defined()) {
      const double even = model_->binary_output == BinaryOutput::logit ? 0 : 0.5;
      context.loss->classes = cast(output > even, DType::int64);
    }
  }
  return output;
}

}  // namespace plumb::graph
