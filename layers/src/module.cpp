#include "plumb/layers/module.h"

#include <algorithm>
#include <fmt/format.h>
#include <unordered_set>

#include "plumb/core/functions.h"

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
  // A mask may have been saved, or be kept, as any numbers.
  return from.shape == to.shape &&
         (from.dtype == to.dtype || (is_floating(from.dtype) && is_floating(to.dtype)) ||
          from.dtype == DType::boolean || to.dtype == DType::boolean);
}

bool lies_in(std::string_view name, std::string_view part) {
  return part.empty() || (name.starts_with(part) && (name.size() == part.size() || name[part.size()] == '.'));
}

bool lies_in_any(std::string_view name, const std::vector<std::string>& parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return lies_in(name, part); });
}

/// A misspelt name must not quietly select nothing.
void require_part(const auto& tensors, std::string_view part, std::string_view kind) {
  std::vector<std::string> names, lists;
  for (const NamedTensor& tensor : tensors) {
    if (lies_in(tensor.name, part)) return;
    names.push_back(tensor.name);
  }
  if (part.empty()) return;
  add_list(lists, "; it has", names);
  throw InputError(fmt::format("the model has no {} at or under \"{}\"{}", kind, part, fmt::join(lists, "")));
}

}  // namespace

std::vector<NamedTensor> Module::named_parameters() const {
  std::vector<NamedTensor> found;
  std::unordered_set<const Storage*> seen;
  for (const Entry& entry : entries_) {
    if (entry.frozen) seen.insert(entry.tensor.storage().get());
  }
  for (const Entry& entry : entries_) {
    if (entry.role == Role::parameter && seen.insert(entry.tensor.storage().get()).second)
      found.push_back(entry);
  }
  return found;
}

Tensors Module::parameters(std::string_view part, const CallSite& /*site*/) const {
  const std::vector<NamedTensor> all = named_parameters();
  require_part(all, part, "parameter to train");
  Tensors tensors;
  for (const NamedTensor& parameter : all) {
    if (lies_in(parameter.name, part)) tensors.push_back(parameter.tensor);
  }
  return tensors;
}

void Module::freeze(std::string_view part, const CallSite& /*site*/) { set_frozen(part, true); }
void Module::unfreeze(std::string_view part, const CallSite& /*site*/) { set_frozen(part, false); }

void Module::set_frozen(std::string_view part, bool frozen) {
  require_part(entries_, part, "tensor");
  for (Entry& entry : entries_) {
    if (lies_in(entry.name, part)) entry.frozen = frozen;
  }
}

void Module::store_parameters_as(DType dtype) const {
  if (!is_floating(dtype)) throw InputError(fmt::format("parameters cannot be stored as {}", name_of(dtype)));
  for (const Entry& entry : entries_) {
    if (entry.role == Role::parameter) entry.tensor.store_as(dtype);
  }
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

void Module::load_state_dict(const TensorMap& state, const LoadOptions& options,
                             const CallSite& /*site*/) const {
  for (const std::string& part : options.except) require_part(entries_, part, "tensor");
  const auto is_excepted = [&](std::string_view name) { return lies_in_any(name, options.except); };
  // A tied weight has several names, in the model or in `state`, and one of them is enough.
  std::unordered_set<const Storage*> loaded;
  for (const Entry& entry : entries_) {
    const auto given = state.find(entry.name);
    if (given != state.end() && given->second.defined() && !is_excepted(entry.name))
      loaded.insert({entry.tensor.storage().get(), given->second.storage().get()});
  }
  const auto is_loaded = [&](const Tensor& tensor) { return loaded.contains(tensor.storage().get()); };

  std::vector<std::string> missing, unknown, misfits;
  for (const Entry& entry : entries_) {
    if (is_excepted(entry.name)) continue;
    const auto given = state.find(entry.name);
    const bool is_counter = entry.role == Role::counter;
    if (given == state.end() || !given->second.defined()) {
      if (!is_counter && !is_loaded(entry.tensor)) missing.push_back(entry.name);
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
    if (!own.contains(name) && !is_excepted(name) && !lies_in_any(name, ignored_parts_) && !is_loaded(tensor))
      unknown.push_back(name);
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
    if (given == state.end() || !given->second.defined() || is_excepted(entry.name)) continue;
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

Tensor Module::add_counter(std::string name, Tensor tensor) {
  return add(std::move(name), std::move(tensor), Role::counter);
}

Tensor Module::add_generator(uint64_t seed) { return generators_.emplace_back(make_generator(seed)); }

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
  generators_.insert(generators_.end(), module.generators_.begin(), module.generators_.end());
  for (const std::string& part : module.ignored_parts_)
    ignore_when_loading(prefix.empty() ? part : fmt::format("{}.{}", prefix, part));
}

void Module::set_name(const std::string& name) {
  if (!names_are_fixed_) name_ = name;
}

void Module::fix_names() {
  names_are_fixed_ = true;
  for (Entry& entry : entries_) entry.name_is_fixed = true;
}

Tensor Layer::forward(const Tensor& x, const Context& context) const { return (*module_)(x, context); }

}  // namespace plumb
