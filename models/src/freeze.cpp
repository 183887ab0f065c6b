#include "freeze.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace plumb {
namespace {

/// The parts directly under `scope`, which is empty or ends in a dot, in the order of `names`.
std::vector<std::string> parts_under(const std::vector<std::string>& names, const std::string& scope) {
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    if (!name.starts_with(scope)) continue;
    const std::string part = name.substr(0, name.find('.', scope.size()));
    if (std::ranges::count(parts, part) == 0) parts.push_back(part);
  }
  return parts;
}

void require_parameters_in(const std::vector<std::string>& names, const std::string& part) {
  constexpr size_t most_listed = 40;
  if (std::ranges::any_of(names,
                          [&](const std::string& name) { return (name + '.').starts_with(part + '.'); }))
    return;
  std::string scope;
  for (size_t dot = part.find('.'); dot != std::string::npos; dot = part.find('.', dot + 1)) {
    if (!parts_under(names, part.substr(0, dot + 1)).empty()) scope = part.substr(0, dot + 1);
  }
  std::vector<std::string> known = parts_under(names, scope);
  // A model that is all one module would list nothing of use.
  while (known.size() == 1 && std::ranges::count(names, known[0]) == 0)
    known = parts_under(names, known[0] + '.');
  if (known.size() > most_listed) {
    known[most_listed] = fmt::format("and {} more", known.size() - most_listed);
    known.resize(most_listed + 1);
  }
  throw InputError(
      fmt::format("cannot freeze \"{}\": the model has no parameter at or under that name; it has {}", part,
                  known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", "))));
}

}  // namespace

void freeze_parts(Module& model, const std::vector<std::string>& parts) {
  if (parts.empty()) return;
  std::vector<std::string> names;
  std::set<const Storage*> parameters;
  for (const NamedTensor& parameter : model.named_parameters()) {
    names.push_back(parameter.name);
    parameters.insert(parameter.tensor.storage().get());
  }
  // A tied weight's other names.
  for (const auto& [name, tensor] : model.state_dict()) {
    if (parameters.contains(tensor.storage().get())) names.push_back(name);
  }
  for (const std::string& part : parts) {
    require_parameters_in(names, part);
    model.freeze(part);
  }
}

}  // namespace plumb
