#include "fusion.h"

#include <algorithm>

#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"

namespace plumb {

std::optional<FixedEpilogue> FixedEpilogue::of(const Node& node) {
  auto step = node.epilogue.begin();
  const auto is_next = [&](std::string_view function) {
    return step != node.epilogue.end() && step->function == function;
  };
  const auto is_like_result = [&](int input) {
    return input != EpilogueStep::result && TensorType(node.inputs[input]) == node.outputs[0];
  };
  FixedEpilogue fixed;
  if (is_next("add")) {
    fixed.addend = std::ranges::max(step++->operands);
    if (!is_like_result(fixed.addend)) return std::nullopt;
  }
  fixed.relu = is_next("relu");
  if (fixed.relu) ++step;
  if (is_next("relu_grad")) {
    fixed.relu_output = step++->operands[1];
    if (!is_like_result(fixed.relu_output)) return std::nullopt;
  }
  return step == node.epilogue.end() ? std::optional(fixed) : std::nullopt;
}

bool takes_epilogue(const Node& node) {
  using namespace ops;
  if (const auto* op = node.op.as<Elementwise>()) {
    return !op->is_integer() && node.inputs.size() <= Elementwise::most_inputs &&
           node.epilogue.size() < Elementwise::most_steps;
  }
  return node.op.is<MatMul, Conv2d, Conv2dGradInput, BatchNorm, BatchNormGrad, MaxPoolGrad, AvgPoolGrad,
                    Dropout>() &&
         FixedEpilogue::of(node).has_value();
}

std::vector<ChainStep> chain_of(const Epilogue& steps) {
  std::vector<ChainStep> chain;
  for (const EpilogueStep& step : steps) {
    ChainStep& added = chain.emplace_back();
    added.function = static_cast<uint8_t>(ops::Function::named(step.function).index);
    for (size_t i = 0; i < std::size(added.operands); ++i)
      added.operands[i] =
          i < step.operands.size() ? static_cast<int8_t>(step.operands[i]) : ChainStep::unused;
  }
  return chain;
}

}  // namespace plumb
