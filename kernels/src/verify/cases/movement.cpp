#include <fmt/format.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

using ShapePairs = std::vector<std::pair<Shape, Shape>>;

void add_rearrangements(Cases& cases) {
  for (const auto& [from, to] : ShapePairs{{{1}, {}},
                                           {{6, 5}, {3, 10}},
                                           {{3, 5, 4, 7}, {3, 140}},
                                           {{9, 33, 9, 7}, {9, 2079}},
                                           {{4, 6, 1, 1}, {4, 6}},
                                           {{120}, {2, 3, 4, 5}},
                                           {{2, 3, 4, 5}, {5, 2, 6, 2}},
                                           {{2, 1, 4, 6}, {2, 4, 3, 2}}}) {
    cases.add("reshape_" + label(from) + "_to_" + label(to), {normal(from)},
              [shape = to](const Tensors& in) { return reshape(in[0], shape); });
  }
  for (const auto& [from, to] :
       ShapePairs{{{}, {20011}}, {{7}, {5, 7}}, {{5, 1}, {5, 7}}, {{3, 1, 2}, {2, 3, 4, 2}}}) {
    cases.add("broadcast_" + label(from) + "_to_" + label(to), {normal(from)},
              [shape = to](const Tensors& in) { return broadcast_to(in[0], shape); });
  }
  for (const auto& [shape, order] :
       std::vector<std::pair<Shape, std::vector<int>>>{{{131, 157}, {1, 0}},
                                                       {{3, 4, 5}, {1, 0, 2}},
                                                       {{2, 3, 4, 5}, {0, 2, 3, 1}},
                                                       {{2, 3, 4, 5}, {3, 1, 0, 2}},
                                                       {{2, 3, 1, 2, 4, 3}, {5, 0, 1, 3, 2, 4}}}) {
    cases.add(fmt::format("permute_{}_by_{}", label(shape), fmt::join(order, "")), {normal(shape)},
              [axes = order](const Tensors& in) { return permute(in[0], axes); });
  }
}

void add_parts(Cases& cases) {
  for (const Shape& shape : std::vector<Shape>{{9}, {3, 16}, {151, 131}, {4, 5, 6, 7}}) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::string suffix = fmt::format("{}_along_{}", label(shape), axis);
      cases.add("concat_" + suffix, {normal(shape), normal(shape.with(axis, 1)), normal(shape.with(axis, 3))},
                [=](const Tensors& in) { return concat(in, axis); });
      cases.add_with_results("slice_" + suffix, {normal(shape)}, [=](const Tensors& in) {
        return Tensors{slice(in[0], axis, 0, 1), slice(in[0], axis, 1, 3),
                       slice(in[0], axis, 2, shape[axis])};
      });
    }
  }
  cases.add("concat_of_many_parts", std::vector(11, normal({3, 2})),
            [](const Tensors& in) { return concat(in, 1); });
}

/// Each kind of reader, on operands that are not stored as tensors are.
void add_readers_of_views(Cases& cases) {
  cases.add("matmul_of_slices", {normal({9, 40}), normal({45, 12})}, [](const Tensors& in) {
    return matmul(slice(in[0], 1, 3, 38), slice(slice(in[1], 0, 8, 43), 1, 1, 10));
  });
  cases.add("matmul_of_transposes", {normal({33, 7}), normal({19, 48})}, [](const Tensors& in) {
    return matmul(transpose(in[0], 0, 1), transpose(slice(in[1], 1, 8, 41), 0, 1));
  });
  cases.add("matmul_of_a_row_and_a_column", {normal({6, 5}), normal({6, 5})}, [](const Tensors& in) {
    return matmul(transpose(slice(in[0], 1, 2, 3), 0, 1), slice(in[1], 1, 4, 5));
  });
  cases.add("matmul_of_heads", {normal({1, 7, 30})}, [](const Tensors& in) {
    const Tensors heads = unbind(permute(reshape(in[0], {1, 7, 2, 3, -1}), {2, 0, 3, 1, 4}));
    return matmul(heads[0], transpose(heads[1], -2, -1));
  });
  cases.add("stack_that_is_permuted", {normal({2, 5, 12})}, [](const Tensors& in) {
    const Tensor heads = permute(reshape(in[0], {1, 2, 5, 3, 4}), {0, 1, 3, 2, 4});
    return tanh(reshape(permute(concat({sin(heads), cos(heads)}, 0), {1, 3, 0, 2, 4}), {10, 24}));
  });
  cases.add("matmul_of_a_repeated_matrix", {normal({1, 4, 5}), normal({3, 5, 6})},
            [](const Tensors& in) { return matmul(in[0], in[1]); });
  for (const std::vector<int>& axes : std::vector<std::vector<int>>{{0}, {1}, {3}, {0, 2}, {1, 2, 3}}) {
    cases.add(fmt::format("sum_of_a_permutation_over_{}", fmt::join(axes, "")), {normal({60, 7})},
              [=](const Tensors& in) {
                return sum(tanh(permute(reshape(in[0], {3, 4, 5, 7}), {2, 0, 3, 1})), axes, true);
              });
  }
  cases.add("concat_of_permutations", {normal({4, 6, 10}), normal({10, 4, 3})},
            [](const Tensors& in) { return concat({permute(in[0], {2, 0, 1}), in[1]}, 2); });
  cases.add("concat_of_one_map_and_all", {normal({2, 60})}, [](const Tensors& in) {
    const Tensor maps = reshape(in[0], {2, 3, 4, 5});
    return concat({slice(maps, 1, 0, 1), maps}, 1);
  });
  cases.add("transposition_in_several_tiles", {normal({2, 301, 150})},
            [](const Tensors& in) { return transpose(in[0], 1, 2); });
  cases.add("transposition_of_a_slice", {normal({3, 40, 37})},
            [](const Tensors& in) { return transpose(slice(in[0], 2, 1, -1), 1, 2); });
  cases.add("overlapping_slices", {normal({5, 12})}, [](const Tensors& in) {
    const Tensors parts = split(in[0], 5, 1);
    return parts[0] * parts[1] + slice(in[0], 1, 3, 8) * slice(in[0], 1, 3, 8) + select(parts[0], 0, -1);
  });
}

void add_element_types(Cases& cases) {
  for (const DType dtype : {DType::float32, DType::int32, DType::int64, DType::uint8}) {
    const Shape shape{2, 3, 5, 7};
    const Input values{[=](Random& random) { return indices(shape, 256).make(random).to(dtype); },
                       Input::fixed};
    cases.add(fmt::format("movement_of_{}", name_of(dtype)), {values, values.as(Input::state)},
              [=](const Tensors& in) {
                const Tensor joined = concat({in[0], in[1], constant({shape, dtype}, 7)}, 1);
                assign(in[1], slice(joined, 1, 2, 5));
                return broadcast_to(permute(flatten(joined), {1, 0}), {2, 315, 2});
              });
  }
}

void add_embeddings(Cases& cases) {
  for (const auto& [ids, table] : ShapePairs{{{1}, {1, 1}},
                                             {{40}, {3, 5}},
                                             {{7, 9}, {50, 16}},
                                             {{11, 59}, {701, 37}},
                                             {{}, {3, 4}},
                                             {{2, 3, 4}, {9, 5}},
                                             {{2, 3, 2, 3}, {9, 4}}}) {
    cases.add("embedding_" + label(ids) + "_from_" + label(table), {indices(ids, table[0]), normal(table)},
              [](const Tensors& in) { return embedding(in[0], in[1]); });
  }
  const auto padded_texts = [](Random& random) {
    return generate<int64_t>({11, 100},
                             [&, next = 0]() mutable { return next++ % 100 < 35 ? 0 : random.below(300); });
  };
  cases.add("embedding_of_few_ids", {indices({9, 701}, 23), normal({23, 21})},
            [](const Tensors& in) { return embedding(in[0], in[1]); });
  cases.add("embedding_of_padded_texts", {{padded_texts, Input::fixed}, normal({300, 36})},
            [](const Tensors& in) { return embedding(in[0], in[1]); });
}

}  // namespace

void add_movement_cases(Cases& cases) {
  for (const auto add :
       {add_rearrangements, add_parts, add_readers_of_views, add_element_types, add_embeddings})
    add(cases);
}

}  // namespace plumb::verify
