#include <algorithm>
#include <fmt/core.h>
#include <set>

#include "graph/program.h"
#include "naming.h"
#include "plumb/core/plan.h"

namespace plumb::graph {
namespace {

constexpr size_t max_traced_nodes = 100'000;

/// What a name stands for.
struct Known {
  /// It has no values.
  Tensor tensor;
  const StoredTensor* stored = nullptr;
  const Node* maker = nullptr;
  /// The maker's operands.
  std::vector<const Known*> operands{};
  bool needs_target = false;

  bool is_made_by(std::initializer_list<std::string_view> ops) const {
    return maker != nullptr && std::ranges::find(ops, maker->op->first) != ops.end();
  }
};

Tensor without_values(const TensorType& type) { return Tensor::over(type, std::make_shared<char>()); }

/// Each node has a trace of its own, so that none can grow large unseen.
class DryRun {
 public:
  DryRun(const Program& program, Pass& pass, const SampleFormat& format, int64_t rows)
      : pass_(pass), may_write_(&pass == &program.train), rows_(rows) {
    define(given_name(format.input_name), {without_values(format.input_type(rows))});
    for (const InputFormat& input : format.other_inputs)
      define(given_name(input.name), {without_values(input.type(rows))});
    if (format.has_target) {
      target_ = &define(given_name(format.target_name),
                        {.tensor = without_values(format.target_type(rows)), .needs_target = true});
    }
    for (const StoredTensor& stored : program.tensors)
      define(stored.names[0], {without_values(stored.type), &stored});

    Frame frame{.find = {}, .rows = rows, .generator = make_generator(0)};
    for (Node& node : pass.nodes) with_label(pass.label(node), [&] { follow(node, frame); });
    with_label(fmt::format("\"{}\"", pass.name), [&] { check_ends(); });
  }

  Shape output() const { return of_sample(known(pass_.output)); }

  bool output_needs_target() const { return known(pass_.output).needs_target; }

  bool loss_is_mse() const {
    const Known& loss = known(pass_.loss);
    return loss.is_made_by({"mse"}) && loss.operands == std::vector{&known(pass_.output), target_};
  }

  /// Up to the output.
  std::vector<LayerSummary> layers() const {
    std::vector<LayerSummary> found;
    std::set<const StoredTensor*> counted;
    const Node* last = known(pass_.output).maker;
    for (const Node& node : pass_.nodes) {
      if (last == nullptr || &node > last) break;
      if (node.results.empty()) continue;
      const Known& result = known(node.results[0]);
      if (found.empty() || found.back().name != node.module) {
        found.push_back({.name = node.module,
                         .type = {},
                         .input = result.operands.empty() ? Shape() : of_sample(*result.operands[0])});
      }
      LayerSummary& layer = found.back();
      const int64_t before = layer.parameters;
      for (const Known* operand : result.operands) {
        const StoredTensor* stored = operand->stored;
        if (stored != nullptr && stored->role == StoredTensor::parameter && counted.insert(stored).second)
          layer.parameters += stored->type.shape.count();
      }
      const bool moves_values = result.is_made_by({"reshape", "permute", "transpose", "cast"});
      if (layer.type.empty() || (before == 0 && !moves_values)) layer.type = node.op->first;
      layer.output = of_sample(result);
    }
    return found;
  }

  /// None where the labels are not the target as it is, as when a language model shifts them.
  std::optional<int> class_axis() const {
    if (target_ == nullptr || target_->tensor.dtype() != DType::int64) return std::nullopt;
    const Shape& labels = target_->tensor.shape();
    const Shape& scores = known(pass_.output).tensor.shape();
    const auto fits = [&](int axis) {
      std::vector<int64_t> places(scores.begin(), scores.end());
      places.erase(places.begin() + axis);
      return scores[axis] > 1 && std::ranges::equal(places, labels);
    };
    if (scores.rank() != labels.rank() + 1) return std::nullopt;
    const int last = labels.rank();
    if (last == 1) return fits(1) ? std::optional(1) : std::nullopt;

    const Known* logits = logits_for_target();
    if (logits == nullptr || (!fits(1) && !fits(last))) return std::nullopt;
    if (fits(1) != fits(last)) return fits(1) ? 1 : last;
    // The sizes are equal, so only the way to the loss tells.
    bool is_last = logits->tensor.shape().rank() == 2;
    for (const Known* x = logits; x != &known(pass_.output) && !x->operands.empty(); x = x->operands[0])
      is_last = is_last != x->is_made_by({"permute", "transpose"});
    return is_last ? last : 1;
  }

 private:
  const Known& define(const std::string& name, Known value) {
    const auto [place, is_new] = known_.emplace(name, std::move(value));
    if (!is_new) throw InputError(fmt::format("the name \"{}\" is taken", name));
    return place->second;
  }

  const Known& known(const std::string& name) const {
    const auto found = known_.find(name);
    if (found == known_.end())
      throw InputError(fmt::format("{} is no input, tensor or earlier result", Json{name}.brief()));
    return found->second;
  }

  Shape of_sample(const Known& value) const {
    const Shape& shape = value.tensor.shape();
    return shape.rank() > 0 && shape[0] == rows_ ? Shape(std::span(shape.begin() + 1, shape.end())) : shape;
  }

  void follow(Node& node, Frame& frame) {
    std::vector<const Known*> operands;
    frame.find = [&](const std::string& name) { return operands.emplace_back(&known(name))->tensor; };
    const Graph traced = trace([&](const Tensors& /*none*/) { return node.call(frame); }, {});
    traced_nodes_ += traced.nodes.size();
    if (traced_nodes_ > max_traced_nodes)
      throw InputError(fmt::format("the nodes so far are made of more than {} ops", max_traced_nodes));
    check_writes(traced, operands);
    node.needs_target = std::ranges::any_of(operands, &Known::needs_target);
    // A list of thousands is of no use to what follows these back.
    operands.resize(std::min<size_t>(operands.size(), 16));
    for (size_t i = 0; i < node.results.size(); ++i)
      define(node.results[i],
             {without_values(traced.outputs[i]), nullptr, &node, operands, node.needs_target});
  }

  void check_writes(const Graph& traced, const std::vector<const Known*>& operands) const {
    for (const plumb::Node& node : traced.nodes) {
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (!node.writes(input) || !node.inputs[input].present()) continue;
        const auto state = std::ranges::find_if(
            traced.states, [&](const State& each) { return each.value.id == node.inputs[input].id; });
        for (const Known* operand : operands) {
          if (operand->tensor.storage() != state->tensor.storage()) continue;
          if (!may_write_ || operand->stored == nullptr || operand->stored->role != StoredTensor::buffer)
            throw InputError(R"(only a buffer may be changed, and only in "train")");
        }
      }
    }
  }

  void check_ends() const {
    const TensorType& output = known(pass_.output).tensor.type();
    if (output.dtype != DType::float32 || output.shape.rank() == 0 || output.shape[0] != rows_) {
      throw InputError(fmt::format("\"output\" must be float32 with the rows first, but {} rows give {}",
                                   rows_, output.text()));
    }
    const TensorType& loss = known(pass_.loss).tensor.type();
    if (loss.dtype != DType::float32 || loss.shape.count() != 1)
      throw InputError(fmt::format("\"loss\" must be one float32 value, not {}", loss.text()));
  }

  /// Those of the first cross_entropy whose labels are a view of the whole target.
  const Known* logits_for_target() const {
    std::set<const Known*> views{target_};
    for (const Node& node : pass_.nodes) {
      if (node.results.empty()) continue;
      const Known& result = known(node.results[0]);
      if (result.is_made_by({"cross_entropy"}) && result.operands.size() > 1 &&
          views.contains(result.operands[1]))
        return result.operands[0];
      if (result.is_made_by(
              {"reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "cast", "detach"}) &&
          views.contains(result.operands[0]))
        views.insert(&result);
    }
    return nullptr;
  }

  const Pass& pass_;
  bool may_write_;
  int64_t rows_;
  std::map<std::string, Known> known_;
  const Known* target_ = nullptr;
  size_t traced_nodes_ = 0;
};

}  // namespace

void check(Program& program, ImportedModel& model) {
  Summary& summary = model.summary;
  // More than one, which batch norm needs, and seldom the size of another axis.
  const int64_t rows = std::max(model.least_rows, std::min<int64_t>(13, model.most_rows.value_or(13)));
  const DryRun training(program, program.train, summary.format, rows);
  const DryRun evaluation(program, program.eval, summary.format, rows);
  model.class_axis = evaluation.class_axis();
  model.loss_is_mse = evaluation.loss_is_mse();
  model.output_needs_target = evaluation.output_needs_target();
  summary.layers = evaluation.layers();
  summary.output = evaluation.output();
  if (!summary.format.is_binary() || summary.output.count() != 1) model.binary_output.reset();
  for (const StoredTensor& tensor : program.tensors) {
    if (tensor.role == StoredTensor::parameter) summary.parameters += tensor.type.shape.count();
  }
}

}  // namespace plumb::graph
