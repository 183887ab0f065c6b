#include "cuda/code/attention.h"

#include "cuda/attention_cudnn.h"
#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/signature.h"
#include "plumb/core/ops/attention.h"

namespace plumb::cuda {
namespace {

int64_t attention_blocks(int64_t matrices, int64_t rows, int64_t columns) {
  return matrices * ceil_div(rows, attention_tile) * ceil_div(columns, attention_tile);
}

AttentionArguments attention_arguments(const AttentionProblem& problem, const Node& node, const Operands& at,
                                       const Buffer& y, float* statistics) {
  using enum ops::Attention::Input;
  return {problem,
          input_of(node, at, query),
          input_of(node, at, key),
          input_of(node, at, value),
          input_of(node, at, bias),
          at.in<uint8_t>(mask),
          at.in<int64_t>(past),
          at.in<int64_t>(dropout_key),
          y,
          statistics};
}

AttentionArguments gradient_arguments(const AttentionProblem& problem, const Node& node, const Operands& at) {
  using enum ops::AttentionGrad::Input;
  AttentionArguments arguments =
      attention_arguments(problem, node, at, input_of(node, at, y), at.in(statistics));
  arguments.dy = input_of(node, at, dy);
  arguments.terms = static_cast<QueryTerms*>(at.workspace);
  if (node.op.as<ops::AttentionGrad>()->of_bias) {
    arguments.dbias = output_of(node, at);
  } else {
    arguments.dquery = output_of(node, at, 0);
    arguments.dkey = output_of(node, at, 1);
    arguments.dvalue = output_of(node, at, 2);
  }
  return arguments;
}

Kernel own_attention(const Node& node, const Context& context) {
  return {"tiled attention", 0, [=, p = AttentionProblem::of(node)](const Operands& at) {
            context.launch(attend, attention_blocks(p.heads, p.queries, p.value_width),
                           attention_arguments(p, node, at, output_of(node, at), at.out(1)));
          }};
}

Kernel own_attention_grad(const Node& node, const Context& context, bool of_bias) {
  const AttentionProblem p = AttentionProblem::of(node);
  const auto enqueue = [=](const Operands& at) {
    const AttentionArguments arguments = gradient_arguments(p, node, at);
    context.launch_over(attention_terms, p.heads * p.queries, arguments);
    if (of_bias) {
      return context.launch(attention_bias_grad, attention_blocks(p.bias_matrices, p.bias_rows, p.keys),
                            arguments);
    }
    if (!node.outputs[0].unread)
      context.launch(attention_query_grad, attention_blocks(p.heads, p.queries, p.width), arguments);
    if (node.outputs[1].unread && node.outputs[2].unread) return;
    context.launch(attention_key_grad,
                   attention_blocks(p.heads / p.key.group, p.keys, std::max(p.width, p.value_width)),
                   arguments);
  };
  return {"tiled attention", p.heads * p.queries * sizeof(QueryTerms), enqueue};
}

/// Null if there is none for the node.
const MmaAttention* mma_attention_for(const Node& node, const Context& context) {
  using ops::Attention;
  const AttentionProblem p = AttentionProblem::of(node);
  const auto* gradient = node.op.as<ops::AttentionGrad>();
  if (gradient != nullptr && gradient->of_bias) return nullptr;
  std::vector<Value> matrices(node.inputs.begin(), node.inputs.begin() + Attention::mask);
  matrices.insert(matrices.end(), node.outputs.begin(), node.outputs.end() - (gradient != nullptr ? 0 : 1));
  if (gradient != nullptr)
    matrices.insert(matrices.end(),
                    {node.inputs[ops::AttentionGrad::y], node.inputs[ops::AttentionGrad::dy]});
  // The kernels count tokens, and find a score in its head's mask or bias, in 32 bits.
  const auto extent = [&](const AttentionProblem::Strides& of) {
    return p.queries * of.row + p.keys * of.column;
  };
  // A cache of keys and values keeps its own type.
  const auto fits = [&](const Value& value) {
    return value.dtype == matrices[0].dtype && has_packed_rows(value);
  };
  if (!std::ranges::all_of(matrices, fits) ||
      std::max({p.heads * p.queries, p.heads * p.keys, extent(p.mask), extent(p.bias)}) > 1 << 30)
    return nullptr;
  const auto* found = std::ranges::find_if(mma_attentions, [&](const MmaAttention& kernels) {
    return kernels.type == matrices[0].dtype && kernels.most_width >= std::max(p.width, p.value_width) &&
           kernels.shared_bytes(gradient != nullptr) <= context.shared_bytes;
  });
  return found != mma_attentions.end() ? found : nullptr;
}

Kernel mma_attention(const Node& node, const Context& context, const MmaAttention& kernels) {
  const AttentionProblem p = AttentionProblem::of(node);
  const int64_t query_blocks = attention_blocks(p.heads, p.queries, 1);
  const bool is_gradient = node.op.is<ops::AttentionGrad>();
  const Entry<AttentionArguments> entry = *(is_gradient ? kernels.gradient : kernels.forward);
  const size_t shared_bytes = kernels.shared_bytes(is_gradient);
  context.allow_shared_memory(entry, shared_bytes);
  const auto forward = [=](const Operands& at) {
    context.launch(entry, query_blocks, attention_arguments(p, node, at, output_of(node, at), at.out(1)),
                   shared_bytes);
  };
  if (!is_gradient) return {"mma attention", 0, forward};
  return {"mma attention", p.heads * p.queries * sizeof(QueryTerms), [=](const Operands& at) {
            AttentionArguments arguments = gradient_arguments(p, node, at);
            if (!node.outputs[1].unread || !node.outputs[2].unread)
              arguments.key_blocks =
                  static_cast<unsigned>(attention_blocks(p.heads / p.key.group, p.keys, 1));
            context.launch(find_query_terms, query_blocks, arguments);
            context.launch(entry, arguments.key_blocks + (node.outputs[0].unread ? 0 : query_blocks),
                           arguments, shared_bytes);
          }};
}

/// The layers of a model share one, since it is slow to make.
std::shared_ptr<const AttentionPlan> shared_attention_plan(const Node& node, const Context& context) {
  if (context.described != nullptr) return plan_attention(node, context.described->properties);
  AttentionPlans& known = *context.attention_plans;
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const AttentionPlan>& kept = known[signature_of(node)];
  std::shared_ptr<const AttentionPlan> plan = kept.lock();
  if (plan == nullptr) kept = plan = plan_attention(node, context.cudnn);
  return plan;
}

Kernel cudnn_attention(const std::shared_ptr<const AttentionPlan>& plan, const Context& context) {
  Workspace workspace = plan->places.scratch;
  const Scratch for_engine = workspace.add(plan->engine.workspace_bytes);
  // Not the engine's name, since the choice is made on a smaller node, whose engine may differ.
  return {"cudnn attention", workspace.bytes(), [=](const Operands& at) {
            const Descriptor addresses = plan->places.addresses(at, for_engine.at(at));
            context.issue([&] {
              return libraries().cudnnBackendExecute(context.cudnn, plan->engine.descriptor.raw(),
                                                     addresses.raw());
            });
          }};
}

}  // namespace

Node smaller_attention(Node node) {
  using ops::Attention;
  const AttentionProblem p = AttentionProblem::of(node);
  // The last tile of 128 stays as full as it was.
  const auto shorter = [](int64_t tokens) { return std::min(tokens, 129 + (tokens - 1) % 128); };
  const int64_t queries = shorter(p.queries);
  const int64_t keys = std::max(shorter(p.keys), std::min(queries, p.keys));
  const int64_t shared_heads = std::min<int64_t>(p.leading[3] / p.key.group, 2);
  const int64_t heads = shared_heads * std::min<int64_t>(p.key.group, 2);
  const auto shrunk = [](Shape shape, int64_t most_heads, int64_t rows, int64_t columns) {
    const std::array<int64_t, Shape::max_rank> most{columns, rows, most_heads, 2, 2, 2};
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape = shape.with(-1 - axis, std::min(shape[-1 - axis], most[axis]));
    return shape;
  };

  Types types = node.input_types();
  const Shape query = types[Attention::query].shape =
      shrunk(types[Attention::query].shape, heads, queries, p.width);
  for (const int index : {Attention::key, Attention::value})
    types[index].shape = shrunk(types[index].shape, shared_heads, keys, Shape::max_values);
  for (const int index : {Attention::mask, Attention::bias})
    types[index].shape = shrunk(types[index].shape, heads, queries, keys);
  if (Shape& pasts = types[Attention::past].shape; pasts.count() > 1) pasts = pasts.with(0, query[0]);
  if (const auto* gradient = node.op.as<ops::AttentionGrad>()) {
    const Types results = gradient->forward.infer(types);
    std::ranges::copy(std::array{results[0], results[1], results[0]}, types.begin() + ops::AttentionGrad::y);
  }

  for (size_t index = 0; index < types.size(); ++index) {
    Value& input = node.inputs[index];
    if (input.shape == types[index].shape) continue;
    input.view = View{input.strides(), input.offset(), input.buffer().shape.count()};
    input.shape = types[index].shape;
  }
  const Types results = node.op.infer(types);
  for (size_t index = 0; index < results.size(); ++index) {
    Value& output = node.outputs[index];
    const Shape& shape = results[index].shape;
    if (output.shape == shape) continue;
    // Dense, with its axes in the same order.
    View view{.buffer_count = shape.count()};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      view.strides[axis] = 1;
      for (int inner = 0; inner < shape.rank(); ++inner)
        view.strides[axis] *= output.strides()[inner] < output.strides()[axis] ? shape[inner] : 1;
    }
    output.shape = shape;
    output.view = view;
  }
  return node;
}

std::vector<Kernel> attention_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::Attention, ops::AttentionGrad>()) return {};
  std::vector<Kernel> kernels;
  if (const auto plan = shared_attention_plan(node, context))
    kernels.push_back(cudnn_attention(plan, context));
  if (const MmaAttention* found = mma_attention_for(node, context))
    kernels.push_back(mma_attention(node, context, *found));
  const auto* gradient = node.op.as<ops::AttentionGrad>();
  kernels.push_back(gradient != nullptr ? own_attention_grad(node, context, gradient->of_bias)
                                        : own_attention(node, context));
  return kernels;
}

}  // namespace plumb::cuda
