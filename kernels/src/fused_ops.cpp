#include "fused_ops.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

#include "plumb/core/reference.h"

namespace plumb::ops {
namespace {

template <class T>
std::vector<T> part_of(const std::vector<T>& all, size_t first, size_t count) {
  return {all.begin() + first, all.begin() + first + count};
}

/// A batch norm's result, from BatchNormGrad's inputs. In float32, as the forward kernel had it, since a
/// value near an activation's kink must fall on the same side.
float normalized_at(const Arrays& in, const Array& bias, size_t i) {
  const auto of_channel = [&](const Array& row) {
    return static_cast<float>(row.values[i % row.values.size()]);
  };
  return std::fma(static_cast<float>(in[1].values[i]) - of_channel(in[3]),
                  of_channel(in[4]) * of_channel(in[2]), of_channel(bias));
}

void apply_relu(Array& x) {
  for (double& value : x.values) value = value < 0 ? 0 : value;
}

}  // namespace

void ReluDropout::reference(Arrays& in, Arrays& out) const {
  apply_relu(in[0]);
  dropout.reference(in, out);
}

void ReluMaxPool::reference(Arrays& in, Arrays& out) const {
  MaxPool{*this}.reference(in, out);
  for (size_t i = 0; i < out[0].values.size(); ++i) {
    double& y = out[0].values[i];
    if (in[1].present()) y += in[1].values[i % geometry.channels];
    if (y <= 0) out[1].values[i] = static_cast<double>(geometry.kernel.area());
    if (y < 0) y = 0;
  }
}

const PooledConvolution* PooledConvolution::of(const Op& op) {
  if (const auto* forward = op.as<PooledConv2d>()) return forward;
  return op.as<PooledConv2dGradWeight>();
}

void PooledConv2d::reference(Arrays& in, Arrays& out) const {
  Arrays map{Array(pooling.x_shape())};
  Conv2d{*this}.reference(in, map);
  if (relu) apply_relu(map[0]);
  MaxPool{{pooling}}.reference(map, out);
}

void PooledConv2dGradWeight::reference(Arrays& in, Arrays& out) const {
  Arrays pooled{in[0], in[winner]};
  Arrays spread{Array(pooling.x_shape())};
  MaxPoolGrad{{pooling}}.reference(pooled, spread);
  spread.push_back(in[1]);
  Conv2dGradWeight{*this}.reference(spread, out);
}

Types BatchNormReluGrad::infer(const Types& in) {
  Types out = BatchNormGrad::infer(part_of(in, 0, bias));
  if (in.at(relu_output).present()) out.push_back(in[0]);
  return out;
}

void BatchNormReluGrad::reference(Arrays& in, Arrays& out) const {
  std::vector<double>& dy = in[0].values;
  for (size_t i = 0; i < dy.size(); ++i) {
    if (in[addend].present()) dy[i] += in[addend].values[i];
    if ((in[relu_output].present() ? in[relu_output].values[i] : normalized_at(in, in[bias], i)) <= 0)
      dy[i] = 0;
  }
  if (in[relu_output].present()) {
    std::vector<std::byte> stored(dy.size() * size_of(passed_type));
    from_array(in[0], passed_type, stored.data());
    out[3] = in[0] = to_array({in[0].shape, passed_type}, stored.data());
  }
  Arrays plain = part_of(in, 0, bias);
  norm.reference(plain, out);
}

void ChainedBatchNormGrad::reference(Arrays& in, Arrays& out) const {
  Array result(in[1].shape);
  for (size_t i = 0; i < result.values.size(); ++i) result.values[i] = normalized_at(in, in[0], i);
  Arrays dy{result};
  for (const EpilogueStep& step : steps) {
    Arrays operands;
    for (const int place : step.operands)
      operands.push_back(place == EpilogueStep::result ? dy[0] : place == normalized ? result : in[place]);
    Elementwise{step.function}.reference(operands, dy);
  }
  Arrays plain{dy[0], in[1], in[2], in[3], in[4]};
  norm.reference(plain, out);
}

std::string ChainedBatchNormGrad::attributes() const {
  const Node chain{.op = norm, .inputs = {}, .outputs = {}, .epilogue = steps};
  return norm.attributes() + chain.epilogue_text([](int place) {
    return place == normalized ? std::string("y") : fmt::format("#{}", place);
  });
}

InputRule ChainedBatchNormGrad::input(int index, const Types& in) const {
  if (index < first_operand) return BatchNormGrad::input(index == 0 ? 2 : index, in);
  for (const EpilogueStep& step : steps) {
    if (const auto operand = std::ranges::find(step.operands, index); operand != step.operands.end())
      return Function::named(step.function)
          .rule_for(static_cast<int>(operand - step.operands.begin()), in[index].dtype);
  }
  return {InputRule::activation};
}

void SumOfProducts::reference(Arrays& in, Arrays& out) {
  std::ranges::transform(in[0].values, in[1].values, in[0].values.begin(), std::multiplies{});
  SumTo::reference(in, out);
}

void Rotary::reference(Arrays& in, Arrays& out) const {
  const Shape& shape = out[0].shape;
  const int64_t half = shape[-1] / 2;
  // Where a table's row begins, given where the result's does.
  const auto row_in = [&](const Array& table, int64_t first) {
    const Shape::Index strides = table.strides_within(shape);
    int64_t offset = 0;
    for (int axis = shape.rank() - 1; axis >= 0; first /= shape[axis--])
      offset += first % shape[axis] * strides[axis];
    return &table.values[offset];
  };
  for (int64_t first = 0; first < shape.count(); first += 2 * half) {
    const double* x = &in[0].values[first];
    const double* cos = row_in(in[1], first);
    const double* sin = row_in(in[2], first);
    for (int64_t i = 0; i < 2 * half; ++i) {
      const int side = i < half ? 0 : 1;
      out[0].values[first + i] =
          x[i] * cos[i] + sign(side) * x[(i + half) % (2 * half)] * sin[sine_side(side) * half + i % half];
    }
  }
}

void UpdateOfSome::reference(Arrays& in, Arrays& out) const {
  for (size_t index = 0; index < starts.size(); ++index) {
    Array& weight = in[Update::first_weight + 2 * index];
    Arrays alone = part_of(in, 0, Update::first_slot);
    alone.resize(Update::first_weight);
    alone.insert(alone.end(), {weight, in[Update::first_weight + 2 * index + 1]});
    // Before the update this takes the weight's share out of each slot, and afterwards it puts it back.
    const auto exchange_shares = [&] {
      for (int slot = Update::first_slot; slot < Update::first_weight; ++slot) {
        if (!in[slot].present()) continue;
        if (!alone[slot].present()) alone[slot] = Array({weight.shape.count()});
        std::swap_ranges(alone[slot].values.begin(), alone[slot].values.end(),
                         in[slot].values.begin() + starts[index]);
      }
    };
    exchange_shares();
    update.reference(alone, out);
    exchange_shares();
    weight = alone[Update::first_weight];
  }
}

std::string UpdateOfSome::attributes() const {
  return fmt::format("{}, from {}", update.attributes(), fmt::join(starts, " "));
}

Types UpdateAndCast::infer(const Types& in) const {
  Types out = update.infer(in);
  for (size_t weight = Update::first_weight; weight < in.size(); weight += 2)
    out.push_back({in[weight].shape, to});
  return out;
}

void UpdateAndCast::reference(Arrays& in, Arrays& out) const {
  update.reference(in, out);
  for (size_t index = 0; index < out.size(); ++index) out[index] = in[Update::first_weight + 2 * index];
}

Node Group::Member::of(const Node& group) const {
  return {op, part_of(group.inputs, first_input, inputs), part_of(group.outputs, first_output, outputs)};
}

Operands Group::Member::of(const Operands& group) const {
  return {part_of(group.inputs, first_input, inputs), part_of(group.outputs, first_output, outputs)};
}

Node Group::of(const std::vector<Node>& nodes) {
  Group group;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  for (const Node& node : nodes) {
    group.members.push_back(
        {node.op, inputs.size(), node.inputs.size(), outputs.size(), node.outputs.size()});
    inputs.insert(inputs.end(), node.inputs.begin(), node.inputs.end());
    outputs.insert(outputs.end(), node.outputs.begin(), node.outputs.end());
  }
  return {group, inputs, outputs};
}

Types Group::infer(const Types& in) const {
  Types out;
  for (const Member& member : members)
    std::ranges::copy(member.op.infer(part_of(in, member.first_input, member.inputs)),
                      std::back_inserter(out));
  return out;
}

void Group::reference(Arrays& in, Arrays& out) const {
  for (const Member& member : members) {
    Arrays own_in = part_of(in, member.first_input, member.inputs);
    Arrays own_out = part_of(out, member.first_output, member.outputs);
    member.op.reference(own_in, own_out);
    std::ranges::move(own_in, in.begin() + member.first_input);
    std::ranges::move(own_out, out.begin() + member.first_output);
  }
}

bool Group::writes(int input) const {
  return std::ranges::any_of(members, [&](const Member& member) {
    const size_t own = input - member.first_input;
    return own < member.inputs && member.op.writes(static_cast<int>(own));
  });
}

InputRule Group::input(int index, const Types& in) const {
  const Member& member = *std::prev(
      std::ranges::upper_bound(members, static_cast<size_t>(index), std::less{}, &Member::first_input));
  return member.op.input(index - static_cast<int>(member.first_input),
                         part_of(in, member.first_input, member.inputs));
}

std::string Group::attributes() const {
  // Runs of like members are counted, since every batch norm has a counter.
  std::vector<std::pair<std::string, int>> runs;
  for (const Member& member : members) {
    if (runs.empty() || runs.back().first != member.op.text()) runs.emplace_back(member.op.text(), 0);
    ++runs.back().second;
  }
  std::vector<std::string> parts;
  parts.reserve(runs.size());
  for (const auto& [text, count] : runs) parts.push_back(fmt::format("{} {}", count, text));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace plumb::ops
