#include "plumb/core/index_check.h"

#include <algorithm>
#include <fmt/core.h>

#include "indexing.h"

namespace plumb {

std::vector<IndexCheck> IndexCheck::of(const Node& node) {
  std::vector<IndexCheck> checks;
  const Types types = node.input_types();
  for (size_t input = 0; input < types.size(); ++input) {
    if (types[input].dtype != DType::int64) continue;
    const InputRule rule = node.op.input(static_cast<int>(input), types);
    if (rule.role == InputRule::index)
      checks.push_back({input, node.inputs[input], rule, node.op.name(), node.origin});
  }
  return checks;
}

void IndexCheck::operator()(const void* values) const {
  const auto* first = static_cast<const int64_t*>(values);
  const auto low = static_cast<int64_t>(rule.low);
  const auto high = static_cast<int64_t>(rule.high);
  const auto is_valid = [&](int64_t index) {
    return (index >= low && index < high) || index == rule.ignored;
  };
  if (!value.view && std::all_of(first, first + value.shape.count(), is_valid)) return;
  const Shape::Index strides = value.strides();
  for_each_index(value.shape, [&](const Shape::Index& place) {
    const int64_t index = first[offset_of(place, strides)];
    if (is_valid(index)) return;
    throw InputError(fmt::format("{}{}: {} {} in row {} is out of range: it must be from {} to {}", op,
                                 origin.text(), rule.meaning, index, place[0], low, high - 1));
  });
}

}  // namespace plumb
