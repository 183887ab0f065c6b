#include "plumb/core/indexing.h"

#include <fmt/format.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

void add_indexed(Cases& cases) {
  struct Row {
    Shape whole;
    int axis;
    int64_t count;
  };
  for (const Row& row : std::vector<Row>{{{1}, 0, 1},
                                         {{5}, 0, 300},
                                         {{37, 11}, 1, 1},
                                         {{9, 2063}, 0, 3},
                                         {{3, 7, 5}, 1, 19},
                                         {{2, 3, 1}, 2, 4},
                                         {{2, 5, 3, 4}, 0, 3},
                                         {{2, 5, 3, 4}, 1, 17},
                                         {{2, 5, 3, 4}, 2, 1},
                                         {{2, 5, 3, 4}, 3, 6}}) {
    const int axis = row.axis;
    const Shape part = row.whole.with(axis, row.count);
    const Input each = indices(part, row.whole[axis]);
    const Input list = indices({row.count}, row.whole[axis]);
    const std::string suffix = fmt::format("{}_along_{}", label(row.whole), axis);
    cases.add("gather_" + suffix, {normal(row.whole), each},
              [=](const Tensors& in) { return gather(in[0], axis, in[1]); });
    cases.add("scatter_add_" + suffix, {normal(row.whole), each, normal(part)},
              [=](const Tensors& in) { return scatter_add(in[0], axis, in[1], in[2]); });
    cases.add("index_select_" + suffix, {normal(row.whole), list},
              [=](const Tensors& in) { return index_select(in[0], axis, in[1]); });
    cases.add("index_copy_" + suffix,
              {normal(row.whole).as(Input::state), list, normal(part).as(Input::fixed)},
              [=](const Tensors& in) {
                index_copy(in[0], axis, in[1], in[2]);
                return -in[0];
              });
  }
}

void add_indexed_views(Cases& cases) {
  cases.add_with_results(
      "gather_and_scatter_of_views", {normal({4, 5, 6}), indices({2, 1, 9}, 3), normal({7, 3, 4})},
      [](const Tensors& in) {
        const Tensor x = permute(in[0], {2, 0, 1});
        const Tensor index = broadcast_to(slice(permute(in[1], {2, 1, 0}), 0, 2, 7), {5, 3, 2});
        const Tensor list = select(select(in[1], 2, 4), 1, 0);
        return Tensors{gather(x, 1, index), scatter_add(x, 1, index, in[2]), index_select(x, 2, list),
                       index_select(x, 0, select(list, 0, 1))};
      });
  cases.add("index_copy_of_heads",
            {normal({2, 3, 9, 4}).as(Input::state), indices({2}, 9), normal({2, 2, 36}).as(Input::fixed)},
            [](const Tensors& in) {
              index_copy(in[0], 2, in[1], transpose(reshape(slice(in[2], 2, 12, 24), {2, 2, 3, 4}), 1, 2));
              return -in[0];
            });
}

void add_indexed_types(Cases& cases) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64}) {
    const auto values = [=](const Shape& shape) {
      const auto draw = [=](Random& random) {
        const int64_t low = size_of(dtype) > 1 ? -3 : 0;
        return generate<int64_t>(shape, [&] { return between(random, low, 1); }).to(dtype);
      };
      return Input{draw, Input::fixed};
    };
    cases.add_with_results(fmt::format("indexing_of_{}", name_of(dtype)),
                           {values({3, 5}).as(Input::state), indices({3, 18}, 5), values({3, 18})},
                           [](const Tensors& in) {
                             index_copy(in[0], 1, select(in[1], 0, 2), in[2]);
                             return Tensors{gather(in[0], 1, in[1]), scatter_add(in[0], 1, in[1], in[2]),
                                            scatter_add(in[0], 1, slice(in[1], 1, 0, 4), in[2]),
                                            pad(in[2], {2, 1}, {.mode = PadMode::reflect})};
                           });
  }
}

void add_shifted(Cases& cases) {
  for (const auto& [shape, listed] : std::vector<std::pair<Shape, std::vector<int>>>{
           {{1}, {0}}, {{97, 89}, {0, 1}}, {{3, 4, 5}, {1}}, {{2, 5, 3, 4}, {1, 3}}}) {
    cases.add_with_results(
        "flip_and_roll_" + label(shape), {normal(shape)}, [axes = listed](const Tensors& in) {
          return Tensors{flip(in[0], axes), flip(transpose(in[0], 0, -1), {0}), roll(in[0], -7, axes[0])};
        });
  }
  cases.add_with_results("pad_in_every_mode", {normal({2, 3, 4, 5})}, [](const Tensors& in) {
    Tensors padded{pad(in[0], {1, 0, -1, 2, 0, 3}, {.value = 1.5})};
    for (const PadMode mode : {PadMode::reflect, PadMode::replicate, PadMode::circular})
      padded.push_back(pad(in[0], {4, 2, -1, 3}, {.mode = mode}));
    return padded;
  });
}

}  // namespace

void add_indexing_cases(Cases& cases) {
  for (const auto add : {add_indexed, add_indexed_views, add_indexed_types, add_shifted}) add(cases);
}

}  // namespace plumb::verify
