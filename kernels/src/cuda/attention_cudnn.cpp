#include "cuda/attention_cudnn.h"

#include <limits>

#include "attention_problem.h"
#include "cuda/packings.h"
#include "plumb/core/error.h"
#include "plumb/core/ops/attention.h"

// cuDNN knows attention by the pattern of its operations, so these graphs must stay as NVIDIA's documentation
// and cudnn-frontend draw them, down to a multiplication by 1.

namespace plumb::cuda {
namespace {

/// Earlier ones give wrong gradients unless the keys are a multiple of 128.
constexpr size_t least_cudnn_for_attention = 91501;
/// The deterministic gradient stores the scores' gradients. This bounds the sizes at which it may.
constexpr size_t most_attention_workspace = 256 << 20;

class AttentionGraph {
 public:
  explicit AttentionGraph(const Node& node) : node_(node), p_(AttentionProblem::of(node)) {}

  bool suits_cudnn() const {
    using enum ops::Attention::Input;
    const auto is_present = [&](size_t input) { return node_.inputs[input].present(); };
    if (std::ranges::any_of(std::array{mask, bias, past, dropout_key}, is_present) || p_.queries == 1)
      return false;
    const auto suits = [&](const Value& matrices) {
      // The statistics.
      if (!matrices.present() || matrices.shape.rank() == 1) return true;
      const Shape::Index strides = matrices.strides();
      for (int axis = 0; axis < matrices.shape.rank(); ++axis) {
        if (matrices.shape[axis] > 1 && strides[axis] == 0) return false;
      }
      return matrices.dtype == node_.inputs[0].dtype && has_packed_rows(matrices) &&
             matrices.shape.rank() <= 4 &&
             matrices.buffer().shape.count() <= std::numeric_limits<int32_t>::max();
    };
    return std::ranges::all_of(node_.inputs, suits) && std::ranges::all_of(node_.outputs, suits);
  }

  OperationGraph forward() && {
    const Term scores = causal(scaled(input(ops::Attention::query), transposed_input(ops::Attention::key)));
    const Term largest = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph_.unstored(for_each_query(1)));
    const Term shares =
        graph_.pointwise(CUDNN_POINTWISE_EXP, {graph_.pointwise(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Term total = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, shares, graph_.unstored(for_each_query(1)));
    graph_.pointwise(CUDNN_POINTWISE_ADD, {largest, graph_.pointwise(CUDNN_POINTWISE_LOG, {total})},
                     graph_.output(1, for_each_query(1)));
    const Term weights =
        graph_.pointwise(CUDNN_POINTWISE_DIV, {shares, total}, graph_.unstored(scores.form.as(type_)));
    graph_.matmul(weights, input(ops::Attention::value), output(0));
    return std::move(graph_);
  }

  OperationGraph backward() && {
    using enum ops::AttentionGrad::Input;
    const Term query = input(ops::Attention::query);
    const Term keys_across = transposed_input(ops::Attention::key);
    const Term dresult = input(dy);
    const Term sums =
        graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, graph_.pointwise(CUDNN_POINTWISE_MUL, {dresult, input(y)}),
                      graph_.unstored(for_each_query(1)));
    const Term means =
        graph_.pointwise(CUDNN_POINTWISE_MUL, {sums, graph_.scalar(1)}, graph_.scratch(sums.form.sizes));

    const Term shifted = graph_.pointwise(
        CUDNN_POINTWISE_SUB, {scaled(query, keys_across), graph_.input(statistics, for_each_query(1))});
    const Term weights = graph_.pointwise(CUDNN_POINTWISE_EXP, {causal(shifted)});
    sum_over_queries(weights, dresult, output(2));

    const Term dweights =
        graph_.matmul(dresult, transposed_input(ops::Attention::value), graph_.unstored(weights.form));
    const Term centred = graph_.pointwise(CUDNN_POINTWISE_SUB, {dweights, means});
    const Term dscores = graph_.pointwise(
        CUDNN_POINTWISE_MUL, {graph_.pointwise(CUDNN_POINTWISE_MUL, {centred, weights}), scale_});
    sum_over_queries(dscores, query, output(1));
    // Straight into the result, which asks for the deterministic method. The other adds to a float32 copy.
    graph_.matmul(
        dscores,
        graph_.reshape(keys_across, graph_.unstored(keys_across.form.transposed().as(CUDNN_DATA_FLOAT))),
        output(0));
    return std::move(graph_);
  }

 private:
  using Form = OperationGraph::Form;
  using Term = OperationGraph::Term;

  /// An axis of size 1 gets the stride that it would have as the outermost.
  Form form_of(const Value& value) const {
    Form form{{1, 1, 1, 1}, {}, type_};
    const int missing = 4 - value.shape.rank();
    std::ranges::copy(value.shape, form.sizes.begin() + missing);
    std::copy_n(value.strides().begin(), value.shape.rank(), form.strides.begin() + missing);
    int64_t extent = 0;
    for (int axis = 0; axis < 4; ++axis)
      extent = std::max(extent, form.sizes[axis] > 1 ? form.sizes[axis] * form.strides[axis] : 0);
    for (int axis = 0; axis < 4; ++axis) {
      if (form.sizes[axis] == 1) form.strides[axis] = extent;
    }
    return form;
  }
  Form for_each_query(int64_t columns) const {
    return Form::dense({p_.leading[2], p_.leading[3], p_.queries, columns});
  }

  Term input(size_t index) { return graph_.input(index, form_of(node_.inputs[index])); }
  Term transposed_input(size_t index) {
    return graph_.input(index, form_of(node_.inputs[index]).transposed());
  }
  Term output(size_t index) { return graph_.output(index, form_of(node_.outputs[index])); }

  Term scaled(const Term& query, const Term& keys_across) {
    const Term products = graph_.matmul(query, keys_across, graph_.unstored(for_each_query(p_.keys)));
    return graph_.pointwise(CUDNN_POINTWISE_MUL, {products, scale_});
  }

  Term causal(const Term& scores) {
    if (!p_.causal) return scores;
    const auto places_on = [&](int64_t axis) {
      return graph_.pointwise(CUDNN_POINTWISE_GEN_INDEX, {scores},
                              graph_.unstored(scores.form.as(CUDNN_DATA_INT32)), axis);
    };
    const Term is_seen = graph_.pointwise(CUDNN_POINTWISE_CMP_GE, {places_on(2), places_on(3)},
                                          graph_.unstored(scores.form.as(CUDNN_DATA_BOOLEAN)));
    return graph_.pointwise(CUDNN_POINTWISE_BINARY_SELECT,
                            {scores, graph_.scalar(-std::numeric_limits<float>::infinity()), is_seen});
  }

  /// to = weights' rows, summed over each group of heads too.
  void sum_over_queries(const Term& weights, const Term& rows, const Term& to) {
    const Term across = graph_.reshape(weights, graph_.unstored(weights.form.transposed().as(type_)));
    if (p_.key.group == 1) {
      graph_.matmul(across, rows, to);
      return;
    }
    const Form of_each_head = Form::dense({p_.leading[2], p_.leading[3], p_.keys, to.form.sizes[3]}, type_);
    graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, graph_.matmul(across, rows, graph_.unstored(of_each_head)), to);
  }

  const Node& node_;
  AttentionProblem p_;
  cudnnDataType_t type_ = cudnn_type(node_.inputs[0].dtype);
  OperationGraph graph_;
  Term scale_ = graph_.scalar(p_.scale);
};

}  // namespace

std::optional<OperationGraph> attention_graph(const Node& node) {
  if (!is_half(node.inputs[0].dtype) || libraries().cudnnGetVersion() < least_cudnn_for_attention)
    return std::nullopt;
  AttentionGraph builder(node);
  if (!builder.suits_cudnn()) return std::nullopt;
  return node.op.is<ops::Attention>() ? std::move(builder).forward() : std::move(builder).backward();
}

std::shared_ptr<const AttentionPlan> plan_attention(const Node& node, const PlannedGpu& gpu) try {
  const std::optional<OperationGraph> graph = attention_graph(node);
  if (!graph) return nullptr;
  std::vector<EnginePlan> plans =
      plan_engines(graph->operations(), gpu, {.workspace_bytes = most_attention_workspace});
  if (plans.empty()) return nullptr;
  return std::make_shared<AttentionPlan>(AttentionPlan{std::move(plans[0]), graph->places()});
} catch (const Error&) {
  // A graph that none of its engines knows may be refused at any stage, and with any status.
  return nullptr;
}

}  // namespace plumb::cuda
