#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// Every third is ignored, from the second on.
Input labels_with_gaps(const Shape& shape, int64_t classes, int64_t ignored) {
  return {[=](Random& random) {
            return generate<int64_t>(shape, [&, place = 0]() mutable {
              return ++place % 3 == 2 ? ignored : random.below(classes);
            });
          },
          Input::fixed};
}

void add_class_loss(Cases& cases, const std::string& name, const Shape& logits, const Shape& labels,
                    bool is_weighted, const CrossEntropyOptions& options) {
  const int64_t classes = logits[logits.rank() > 1 ? 1 : 0];
  cases.add(fmt::format("cross_entropy_{}_{}", name, label(logits)),
            {normal(logits, 2), labels_with_gaps(labels, classes, options.ignore_index.value_or(0)),
             is_weighted ? uniform({classes}, 0.2, 3).as(Input::fixed) : absent()},
            [=](const Tensors& in) {
              CrossEntropyOptions weighted = options;
              weighted.weight = in[2];
              return CrossEntropyLoss(weighted)(in[0], in[1]);
            });
}

}  // namespace

void add_loss_cases(Cases& cases) {
  const std::vector<std::pair<Shape, Shape>> shapes{
      {{7}, {}},        {{7, 3}, {7}},        {{601, 36}, {601}},
      {{5, 4101}, {5}}, {{3, 12, 5}, {3, 5}}, {{2, 5, 3, 4}, {2, 3, 4}}};
  for (const auto& [logits, labels] : shapes) {
    add_class_loss(cases, "ignoring", logits, labels, false, {});
    add_class_loss(cases, "weighted_and_smoothed", logits, labels, true,
                   {.ignore_index = 1, .label_smoothing = 0.2});
    add_class_loss(cases, "of_each", logits, labels, false,
                   {.reduction = Reduction::none, .label_smoothing = 0.1});
  }
  add_class_loss(cases, "summed", {9, 5}, {9}, true, {.reduction = Reduction::sum});
  add_class_loss(cases, "ignoring_none", {601, 37}, {601}, false, {.ignore_index = std::nullopt});
  add_class_loss(cases, "ignoring", {2, 3, 2, 3, 2}, {2, 2, 3, 2}, true, {});
  add_class_loss(cases, "ignoring", {9001, 2}, {9001}, true, {});
  cases.add("cross_entropy_of_transposed_tokens", {normal({3, 5, 11}), labels_with_gaps({3, 5}, 11, -100)},
            [](const Tensors& in) { return cross_entropy(transpose(in[0], 1, 2), in[1]); });
  cases.add("cross_entropy_of_shifted_tokens", {normal({1, 6, 7}), labels_with_gaps({1, 6}, 7, -100)},
            [](const Tensors& in) {
              return cross_entropy(transpose(slice(in[0], 1, 0, 5), 1, 2), slice(in[1], 1, 1, 6));
            });
}

}  // namespace plumb::verify
