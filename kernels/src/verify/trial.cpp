#include "verify/trial.h"

#include "plumb/core/autodiff.h"
#include "plumb/core/flow.h"
#include "verify/node_run.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// A gap of exactly zero comes from a ReLU or a mask, and stays zero.
bool is_narrow(double gap) { return gap != 0 && std::abs(gap) < 3e-5; }

bool has_close_runner_up(const PoolGeometry& pool, const Tensor& input, const Tensor& output) {
  const std::vector<double> x = values_of(input);
  const std::vector<double> y = values_of(output);
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    for (int64_t tap = 0; tap < pool.kernel.area(); ++tap) {
      const int64_t h =
          i / pool.output.w % pool.output.h * pool.stride.h - pool.padding.h + tap / pool.kernel.w;
      const int64_t w = i % pool.output.w * pool.stride.w - pool.padding.w + tap % pool.kernel.w;
      if (h < 0 || h >= pool.input.h || w < 0 || w >= pool.input.w) continue;
      if (is_narrow(y[i] - x[(i / pool.output.area() * pool.input.h + h) * pool.input.w + w])) return true;
    }
  }
  return false;
}

}  // namespace

Trial::Trial(const Case& row, DType dtype) : row_(row) {
  for (size_t index = 0; index < row.inputs.size(); ++index) {
    if (row.inputs[index].role == Input::variable) variables_.push_back(index);
  }
  for (uint64_t seed = 0; seed < 100; ++seed) {
    draw(seed, dtype);
    if (!is_near_a_kink()) return;
  }
  throw Error("every draw is near a kink; make the case smaller");
}

void Trial::draw(uint64_t seed, DType dtype) {
  Random random(seed);
  arguments_ = state_ = drawn_state_ = Tensors(row_.inputs.size());
  for (size_t index = 0; index < row_.inputs.size(); ++index) {
    Tensor tensor = row_.inputs[index].make(random);
    if (tensor.dtype() == DType::float32) tensor = tensor.to(dtype);
    if (row_.inputs[index].role == Input::state) {
      drawn_state_[index] = tensor;
      state_[index] = tensor.clone();
    } else {
      arguments_[index] = tensor;
    }
  }
}

bool Trial::is_near_a_kink() const {
  const Graph graph = graph_of(forward());
  const auto has_kinks = [](const Node& node) {
    return is_relu(node) || node.op.as<ops::MaxPool>() != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, has_kinks)) return false;
  return std::ranges::any_of(run_references(graph, arguments_), [](const NodeRun& run) {
    if (const auto* pool = run.node.op.as<ops::MaxPool>()) {
      return has_close_runner_up(pool->geometry, run.inputs[0], run.outputs[0]);
    }
    return is_relu(run.node) && std::ranges::any_of(values_of(run.inputs[0]), is_narrow);
  });
}

void Trial::reset() const {
  for (size_t index = 0; index < state_.size(); ++index) {
    if (state_[index].defined()) state_[index].copy_from(drawn_state_[index]);
  }
}

StepFunction Trial::forward() const {
  return [this](Tensors inputs) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (state_[index].defined()) inputs[index] = state_[index];
    }
    return row_.function(inputs);
  };
}

StepFunction Trial::forward_and_backward() const {
  return [this](const Tensors& inputs) {
    Tensors results = forward()(inputs);
    if (variables_.empty()) return results;
    Tensor loss;
    for (size_t index = 0; index < results.size(); ++index) {
      const Tensor term = sum(results[index] * probe(index, results[index].type()));
      loss = loss.defined() ? loss + term : term;
    }
    Tensors sources;
    for (const size_t index : variables_) sources.push_back(inputs[index]);
    for (const Tensor& gradient : gradients(loss, sources)) results.push_back(gradient);
    return results;
  };
}

Graph Trial::graph_of(const StepFunction& function, Precision precision) const {
  Types types;
  for (const Tensor& argument : arguments_) types.push_back(argument.type());
  return assign_types(prune(trace(function, types, precision)));
}

Tensor Trial::probe(size_t index, const TensorType& type) {
  Random random(1000 + index);
  const auto next = [&] { return random.uniform(-2, 2); };
  return type.dtype == DType::float64 ? generate<double>(type.shape, next) : generate(type.shape, next);
}

}  // namespace plumb::verify
