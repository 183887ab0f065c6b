#include "attention_problem.h"

#include "plumb/core/graph.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/dropout.h"

namespace plumb {
namespace {

/// `axis` counts from the end, and may be one that the shape lacks.
int64_t size_from_end(const Shape& shape, int axis) { return shape.rank() + axis >= 0 ? shape[axis] : 1; }

AttentionProblem::Strides attention_strides(const Value& value, int64_t group = 1) {
  const auto stride = [&](int axis) {
    return size_from_end(value.shape, axis) > 1 ? value.strides()[value.shape.rank() + axis] : 0;
  };
  return {{stride(-6), stride(-5), stride(-4), stride(-3)}, stride(-2), stride(-1), group};
}

}  // namespace

AttentionProblem AttentionProblem::of(const Node& node) {
  using ops::Attention;
  using ops::AttentionGrad;
  static_assert(axes + 2 == Shape::max_rank);
  const auto* gradient = node.op.as<AttentionGrad>();
  const Attention& op = gradient != nullptr ? gradient->forward : *node.op.as<Attention>();
  const std::vector<Value>& in = node.inputs;
  const Shape& q = in[Attention::query].shape;
  const Shape& v = in[Attention::value].shape;

  AttentionProblem problem{};
  problem.heads = problem.bias_matrices = 1;
  for (int axis = 0; axis < axes; ++axis) {
    problem.heads *= problem.leading[axis] = size_from_end(q, axis - Shape::max_rank);
    problem.bias_matrices *= problem.bias_leading[axis] =
        size_from_end(in[Attention::bias].shape, axis - Shape::max_rank);
  }
  problem.queries = q[-2];
  problem.keys = v[-2];
  problem.width = q[-1];
  problem.value_width = v[-1];
  problem.bias_rows = size_from_end(in[Attention::bias].shape, -2);
  problem.has_bias = in[Attention::bias].present();

  const Value& past = in[Attention::past];
  problem.heads_per_row = problem.heads / past.shape.count();
  problem.past_stride = past.shape.count() > 1 ? past.strides()[0] : 0;
  problem.causal = op.causal;
  problem.scale = static_cast<float>(op.scale);
  problem.threshold = ops::Dropout{op.dropout}.threshold();
  problem.kept_scale = static_cast<float>(ops::Dropout{op.dropout}.scale());
  problem.dropout_key_stride = in[Attention::dropout_key].strides()[0];

  const int64_t group = size_from_end(q, -3) / size_from_end(v, -3);
  problem.query = attention_strides(in[Attention::query]);
  problem.key = attention_strides(in[Attention::key], group);
  problem.value = attention_strides(in[Attention::value], group);
  problem.mask = attention_strides(in[Attention::mask]);
  problem.bias = attention_strides(in[Attention::bias]);
  problem.y = attention_strides(gradient != nullptr ? in[AttentionGrad::y] : node.outputs[0]);
  const Shape terms = q.with(-1, problem.has_bias ? 2 : 1);
  problem.statistics = attention_strides({{terms}, -1, false, View{terms.row_major_strides()}});
  if (gradient == nullptr) return problem;
  problem.dy = attention_strides(in[AttentionGrad::dy]);
  if (gradient->of_bias) {
    problem.dbias = attention_strides(node.outputs[0]);
  } else {
    problem.dquery = attention_strides(node.outputs[0]);
    problem.dkey = attention_strides(node.outputs[1], group);
    problem.dvalue = attention_strides(node.outputs[2], group);
  }
  return problem;
}

}  // namespace plumb
