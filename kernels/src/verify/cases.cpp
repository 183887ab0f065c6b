#include "verify/cases.h"

#include <fmt/format.h>

#include "verify/values.h"

namespace plumb::verify {

Input normal(const Shape& shape, double deviation) {
  return {[=](Random& random) { return random_normal(shape, random, deviation); }, Input::variable};
}

Input uniform(const Shape& shape, double low, double high) {
  return {[=](Random& random) { return generate(shape, [&] { return random.uniform(low, high); }); },
          Input::variable};
}

Input weights(const Shape& shape) {
  return normal(shape, std::sqrt(static_cast<double>(shape[0]) / static_cast<double>(shape.count())));
}

Input indices(const Shape& shape, int64_t limit) {
  return {[=](Random& random) { return generate<int64_t>(shape, [&] { return random.below(limit); }); },
          Input::fixed};
}

Input given(const Tensor& tensor) {
  return {[=](Random&) { return tensor; }, Input::fixed};
}

Input absent() { return given({}); }

bool Case::is_small() const {
  Random random(0);
  int64_t values = 0;
  for (const Input& input : inputs) values += input.make(random).shape().count();
  return values <= 2048;
}

void Cases::add(std::string name, std::vector<Input> inputs, Function function) {
  add_with_results(std::move(name), std::move(inputs),
                   [function = std::move(function)](const Tensors& in) { return Tensors{function(in)}; });
}

void Cases::add_with_results(std::string name, std::vector<Input> inputs, StepFunction function) {
  rows_.push_back({std::move(name), std::move(inputs), std::move(function)});
}

std::string label(const Shape& shape) {
  return shape.rank() == 0 ? "scalar" : fmt::format("{}", fmt::join(shape.begin(), shape.end(), "x"));
}

int64_t between(Random& random, int64_t low, int64_t high) { return low + random.below(high - low + 1); }

std::vector<Case> all_cases() {
  Cases cases;
  for (const auto add : {add_elementwise_cases, add_movement_cases, add_reduction_cases, add_indexing_cases,
                         add_product_cases, add_attention_cases, add_layer_cases, add_loss_cases,
                         add_ctc_cases, add_resample_cases, add_recurrent_cases, add_plain_recurrent_cases,
                         add_update_cases, add_fusion_cases, add_cases_between_products}) {
    add(cases);
  }
  return cases.rows();
}

std::vector<Case> cases_for(const Device& device) {
  Cases own;
  if (device.memory() != host_memory()) add_batching_cases(own);
  std::vector<Case> rows = all_cases();
  rows.insert(rows.end(), own.rows().begin(), own.rows().end());
  return rows;
}

}  // namespace plumb::verify
