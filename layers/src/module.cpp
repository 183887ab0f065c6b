#include "plumb/layers/module.h"

#include <algorithm>
#include <fmt/format.h>
#include <unordered_set>

namespace plumb {
namespace {

/// Such as "missing: a, b, c and 4 more", or nothing when there are no items.
void add_list(std::vector<std::string>& lists, std::string_view title,
              const std::vector<std::string>& items) {
  if (items.empty()) return;
  const size_t shown = std::min<size_t>(items.size(), 3);
  std::string list = fmt::format("{}: {}", title, fmt::join(std::span(items).first(shown), ", "));
  if (shown < items.size()) list += fmt::format(" and {} more", items.size() - shown);
  lists.push_back(std::move(list));
}

bool converts(const TensorType& from, const TensorType& to) {
  return from.shape == to.shape &&
         (from.dtype == to.dtype || (is_floating(from.dtype) && is_floating(to.dtype)));
}

}  // namespace

std::vector<NamedTensor> Module::named_parameters() const {
  std::vector<NamedTensor> found;
  std::unordered_set<const Storage*> seen;
  for (const Entry& entry : entries_) {
    if (entry.role == Role::parameter && seen.insert(entry.tensor.storage().get()).second)
      found.push_back(entry);
  }
  return found;
}

Tensors Module::parameters() const {
  Tensors tensors;
  for (const NamedTensor& parameter : named_parameters()) tensors.push_back(parameter.tensor);
  return tensors;
}

void Module::store_parameters_as(DType dtype) const {
  if (!is_floating(dtype)) throw InputError(fmt::format("parameters cannot be stored as {}", name_of(dtype)));
  for (const Tensor& parameter : parameters()) parameter.store_as(dtype);
}

TensorMap Module::state_dict() const {
  TensorMap state;
  for (const Entry& entry : entries_) {
    if (!state.emplace(entry.name, entry.tensor).second) {
      throw InputError(
          fmt::format("two of the model's tensors are named \"{}\"; rename a layer", entry.name));
    }
  }
  return state;
}

void Module::load_state_dict(const TensorMap& state) const {
  std::vector<std::string> missing, unknown, misfits;
  for (const Entry& entry : entries_) {
    const auto given = state.find(entry.name);
    const bool is_counter = entry.role == Role::counter;
    if (given == state.end() || !given->second.defined()) {
      if (!is_counter) missing.push_back(entry.name);
      continue;
    }
    // Exporters often turn a scalar into a list of one, or write everything as float32.
    const TensorType& type = given->second.type();
    if (is_counter ? type.shape.count() != 1 : !converts(type, entry.tensor.type())) {
      misfits.push_back(
          fmt::format("{} is {} but must be {}", entry.name, type.text(), entry.tensor.type().text()));
    }
  }
  const TensorMap own = state_dict();
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) unknown.push_back(name);
  }

  std::vector<std::string> problems;
  add_list(problems, "missing", missing);
  add_list(problems, "not in the model", unknown);
  add_list(problems, "wrong shape or type", misfits);
  if (!problems.empty()) {
    throw InputError(fmt::format("the weights do not fit the model ({})", fmt::join(problems, "; ")));
  }

  for (const Entry& entry : entries_) {
    const auto given = state.find(entry.name);
    if (given == state.end() || !given->second.defined()) continue;
    const Tensor& source = given->second;
    const Tensor& target = entry.tensor;
    if (entry.role == Role::counter) {
      const double count = source.item();
      target.copy_from(Tensor::full({}, count >= 0 && count < 0x1p62 ? count : 0, DType::int64));
    } else {
      target.copy_from(source.dtype() == target.dtype() ? source : source.to(target.dtype()));
    }
  }
}

Tensor Module::add_parameter(std::string name, Tensor tensor) {
  return add(std::move(name), std::move(tensor), Role::parameter);
}

Tensor Module::add_buffer(std::string name, Tensor tensor) {
  return add(std::move(name), std::move(tensor), Role::buffer);
}

Tensor Module::add_counter(std::string name) {
  return add(std::move(name), Tensor::zeros({}, DType::int64), Role::counter);
}

Tensor Module::add(std::string name, Tensor tensor, Role role) {
  if (!tensor.storage()) {
    throw InputError(fmt::format("\"{}\" must be a real tensor, not a traced or undefined one", name));
  }
  entries_.push_back({{std::move(name), tensor}, role});
  return tensor;
}

void Module::adopt(const std::string& prefix, const Module& module) {
  for (Entry entry : module.entries_) {
    if (!prefix.empty() && !entry.name_is_fixed) entry.name = prefix + "." + entry.name;
    entries_.push_back(std::move(entry));
  }
}

void Module::fix_names() {
  for (Entry& entry : entries_) entry.name_is_fixed = true;
}

}  // namespace plumb
