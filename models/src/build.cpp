#include "plumb/models/build.h"

#include <map>

#include "freeze.h"
#include "graph/graph_module.h"
#include "naming.h"
#include "plumb/layers/layers.h"

namespace plumb {
namespace {

/// Far beyond the number of any dropout layer, whose seeds come from the same stream.
constexpr uint64_t weight_stream = uint64_t{1} << 40;

/// Makes layers in the order of a Summary, which has their input shapes.
class Builder {
 public:
  Builder(const Workload& workload, uint64_t seed)
      : summary_(summarize(workload)),
        init_(workload.init),
        seed_(seed),
        random_(random_at(seed, weight_stream)) {}

  Sequential build(const spec::Layers& layers) {
    std::vector<Layer> built;
    for (const spec::Layer& layer : layers) {
      const Shape& input = summary_.layers[next_row_++].input;
      const Layer made = std::visit([&](const auto& kind) { return make(kind, input); }, layer.kind);
      built.push_back(layer.name.empty() ? made : Named(layer.name, made));
    }
    return Sequential(std::move(built));
  }

 private:
  Layer make(const spec::Linear& layer, const Shape& input) {
    return Linear(input[-1], layer.features, layer.options, init_, random_);
  }
  Layer make(const spec::Conv2d& layer, const Shape& input) {
    return Conv2d(input[0], layer.channels, layer.options, init_, random_);
  }
  Layer make(const spec::Embedding& layer, const Shape& /*input*/) {
    return Embedding(layer.vocabulary, layer.features, random_);
  }
  template <Cell cell>
  Layer make(const spec::Recurrent<cell>& layer, const Shape& input) {
    return RecurrentLayer<cell>(input[-1], layer.hidden, layer.options, random_);
  }
  Layer make(const spec::Dropout& layer, const Shape& /*input*/) {
    return Dropout(layer.rate, random_at(seed_, dropouts_++));
  }
  Layer make(const spec::Residual& layer, const Shape& /*input*/) {
    // A statement of its own, since arguments are evaluated in no fixed order.
    Sequential body = build(layer.body);
    return Residual(std::move(body), build(layer.shortcut));
  }
  Layer make(const spec::Concat& layer, const Shape& /*input*/) {
    std::vector<Sequential> branches;
    branches.reserve(layer.branches.size());
    for (const spec::Layers& branch : layer.branches) branches.push_back(build(branch));
    return Concat(std::move(branches));
  }

  static Layer make(const spec::BatchNorm& layer, const Shape& input) {
    return BatchNorm(input[0], layer.settings);
  }
  static Layer make(const spec::LayerNorm& layer, const Shape& input) {
    return LayerNorm(input[-1], layer.settings);
  }
  static Layer make(const spec::MaxPool2d& layer, const Shape& /*input*/) { return MaxPool2d(layer.options); }
  static Layer make(const spec::AvgPool2d& layer, const Shape& /*input*/) { return AvgPool2d(layer.options); }
  static Layer make(const spec::GlobalAvgPool& /*layer*/, const Shape& /*input*/) { return GlobalAvgPool(); }
  static Layer make(const spec::ReLU& /*layer*/, const Shape& /*input*/) { return ReLU(); }
  static Layer make(const spec::Tanh& /*layer*/, const Shape& /*input*/) { return Tanh(); }
  static Layer make(const spec::Sigmoid& /*layer*/, const Shape& /*input*/) { return Sigmoid(); }
  static Layer make(const spec::Flatten& /*layer*/, const Shape& /*input*/) { return Flatten(); }

  Summary summary_;
  Init init_;
  uint64_t seed_;
  Random random_;
  size_t next_row_ = 0;
  uint64_t dropouts_ = 0;
};

LossFunction loss_function(const Workload& workload) {
  if (workload.graph) return {};
  if (workload.loss == Loss::mse) return mse;
  // Every sample has a class, so ranks need not count their labels.
  return CrossEntropyLoss({.ignore_index = std::nullopt});
}

/// The workload's groups, and then one of the other parameters.
std::vector<ParameterGroup> parameter_groups(const Workload& workload, const Layer& model) {
  const std::vector<NamedGroup>& named = workload.parameter_groups;
  if (named.empty()) return {{model.parameters()}};
  // By storage, since a tied weight has several names.
  std::map<const Storage*, size_t> group_of;
  std::vector<ParameterGroup> groups;
  const TensorMap state = model.state_dict();
  for (const NamedGroup& group : named) {
    for (const std::string& part : group.parameters) {
      // The names under a part lie together, since '/' follows '.'.
      TensorMap tensors(state.lower_bound(part + '.'), state.lower_bound(part + '/'));
      if (state.contains(part)) tensors[part] = state.at(part);
      if (tensors.empty()) {
        throw InputError(fmt::format("parameter group {}: the model has no tensor at or under \"{}\"",
                                     groups.size(), part));
      }
      for (const auto& [name, tensor] : tensors) {
        const size_t first = group_of.emplace(tensor.storage().get(), groups.size()).first->second;
        if (first == groups.size()) continue;
        throw InputError(fmt::format("\"{}\" is in parameter groups {} and {}, but may be in one only", name,
                                     first, groups.size()));
      }
    }
    groups.push_back({{}, group.lr_scale, group.weight_decay});
  }
  groups.emplace_back();
  for (const Tensor& parameter : model.parameters()) {
    const auto found = group_of.find(parameter.storage().get());
    groups[found != group_of.end() ? found->second : named.size()].parameters.push_back(parameter);
  }
  return groups;
}

Sequential imported_model(const Workload& workload, uint64_t seed) {
  summarize(workload);
  return Sequential(graph::GraphModule(workload.graph, workload.random_ops, seed));
}

}  // namespace

void store_weights_for(Precision precision, const Layer& model) {
  if (is_half(weight_type(precision))) model.store_parameters_as(weight_type(precision));
}

Sequential build_model(const Workload& workload, uint64_t seed) {
  Sequential model =
      workload.graph ? imported_model(workload, seed) : Builder(workload, seed).build(workload.layers);
  for (const std::string& part : workload.ignored_weights) model.ignore_when_loading(part);
  freeze_parts(model, workload.freeze);
  return model;
}

TrainingStep training_step(std::shared_ptr<Device> device, const Workload& workload, const Layer& model,
                           int64_t run_steps, Precision precision) {
  if (!workload.freeze.empty() && model.parameters().empty())
    throw InputError("every parameter is frozen, so there is nothing to train; freeze fewer parts");
  store_weights_for(precision, model);
  return {
      std::move(device),
      model,
      loss_function(workload),
      Optimizer(parameter_groups(workload, model), workload.optimizer, update_options(workload, run_steps)),
      {precision}};
}

EvaluationStep evaluation_step(std::shared_ptr<Device> device, const Workload& workload, const Layer& model,
                               Precision precision) {
  return {std::move(device), model, loss_function(workload), {precision}};
}

}  // namespace plumb
