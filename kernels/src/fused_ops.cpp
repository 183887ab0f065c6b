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

}  // namespace

void ReluDropout::reference(Arrays& in, Arrays& out) const {
  for (double& value : in[0].values) value = value < 0 ? 0 : value;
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

Types BatchNormReluGrad::infer(const Types& in) {
  Types out = BatchNormGrad::infer(part_of(in, 0, bias));
  if (in.at(relu_output).present()) out.push_back(in[0]);
  return out;
}

void BatchNormReluGrad::reference(Arrays& in, Arrays& out) const {
  const auto channels = static_cast<size_t>(in[0].shape[1]);
  // In float32, as the forward kernel had it, since a value near zero must fall on the same side.
  const auto normalized = [&](size_t i) {
    const auto of_channel = [&](size_t input) { return static_cast<float>(in[input].values[i % channels]); };
    return std::fma(static_cast<float>(in[1].values[i]) - of_channel(3), of_channel(4) * of_channel(2),
                    of_channel(bias));
  };
  std::vector<double>& dy = in[0].values;
  for (size_t i = 0; i < dy.size(); ++i) {
    if (in[addend].present()) dy[i] += in[addend].values[i];
    if ((in[relu_output].present() ? in[relu_output].values[i] : normalized(i)) <= 0) dy[i] = 0;
  }
  if (in[relu_output].present()) {
    std::vector<std::byte> stored(dy.size() * size_of(passed_type));
    from_array(in[0], passed_type, stored.data());
    out[3] = in[0] = to_array({in[0].shape, passed_type}, stored.data());
  }
  Arrays plain = part_of(in, 0, bias);
  norm.reference(plain, out);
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
