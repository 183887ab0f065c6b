#include "cuda/signature.h"

#include <fmt/core.h>

#include "fused_ops.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/ops/update.h"

namespace plumb::cuda {
namespace {

template <class... Fields>
std::string listed(Fields... fields) {
  return (... + fmt::format(" {}", fields));
}

// These name every field, so that a new one cannot be forgotten.

std::string fields_of(const ops::AdamRule& rule) {
  const auto [beta1, beta2, eps, weight_decay, decoupled, amsgrad] = rule;
  return listed(beta1, beta2, eps, weight_decay, decoupled, amsgrad);
}

std::string fields_of(const ops::SgdRule& rule) {
  const auto [momentum, dampening, weight_decay, nesterov] = rule;
  return listed(momentum, dampening, weight_decay, nesterov);
}

std::string fields_of(const ops::RmsPropRule& rule) {
  const auto [alpha, eps, weight_decay, momentum, centered] = rule;
  return listed(alpha, eps, weight_decay, momentum, centered);
}

std::string fields_of(const ops::BeginStep& op) {
  const auto [schedule, max_norm, maximize] = op;
  const auto [kind, warmup, total, step_size, gamma, final_factor, pct_start, div, final_div] = schedule;
  return listed(static_cast<int>(kind), warmup, total, step_size, gamma, final_factor, pct_start, div,
                final_div, max_norm, maximize);
}

/// The attributes that neither Op::attributes() nor the node's types give.
std::string further_attributes(const Op& op) {
  if (const auto* norm = op.as<ops::BatchNorm>()) return listed(norm->momentum, norm->eps);
  if (const auto* norm = op.as<ops::BatchNormGrad>()) return listed(norm->training);
  if (const auto* norm = op.as<ops::LayerNorm>()) return listed(norm->eps);
  if (const auto* begin = op.as<ops::BeginStep>()) return fields_of(*begin);
  if (const auto* update = op.as<ops::Update>())
    return std::visit([](const auto& rule) { return fields_of(rule); }, update->rule);
  if (const auto* casting = op.as<ops::UpdateAndCast>()) return further_attributes(casting->update);
  if (const auto* gradient = op.as<ops::RecurrentGrad>()) return gradient->owns_reserve ? " owning" : "";
  std::string of_members;
  if (const auto* group = op.as<ops::Group>()) {
    for (const ops::Group::Member& member : group->members)
      of_members += listed(member.op.attributes()) + further_attributes(member.op);
  }
  return of_members;
}

std::string types_of(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) text += " " + (value.present() ? value.text() : "_");
  return text;
}

}  // namespace

std::string signature_of(const Node& node) {
  std::string text = fmt::format("{}{{{}{}}}{} ->{}", node.op.name(), node.op.attributes(),
                                 further_attributes(node.op), types_of(node.inputs), types_of(node.outputs));
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index].unread) text += fmt::format(" unread({})", index);
  }
  if (node.tf32) text += " tf32";
  if (node.epilogue.addend.present()) text += " +add " + node.epilogue.addend.text();
  if (node.epilogue.relu) text += " +relu";
  if (node.epilogue.gate.present()) text += " +gate " + node.epilogue.gate.text();
  return text;
}

}  // namespace plumb::cuda
