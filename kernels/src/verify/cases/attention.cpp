#include "plumb/core/attention.h"

#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// Mostly true, but false all along the second row, so that its queries see no key.
Input attention_mask(const Shape& shape) {
  return {[=](Random& random) {
            int64_t place = 0;
            const auto next = [&] { return place++ / shape[-1] != 1 && random.below(4) > 0 ? 1.0F : 0.0F; };
            return generate(shape, next).to(DType::boolean);
          },
          Input::fixed};
}

/// Each row of the mask is true for a stretch that moves on with the row, and never reaches the last keys.
Input sliding_mask(const Shape& shape, int64_t stretch) {
  return {[=](Random& /*random*/) {
            int64_t place = 0;
            const auto next = [&] {
              const int64_t behind = place / shape[-1] * 3 - place % shape[-1];
              ++place;
              return behind > 0 && behind <= stretch ? 1.0F : 0.0F;
            };
            return generate(shape, next).to(DType::boolean);
          },
          Input::fixed};
}

/// As [N, heads, T, width], from [N, T, heads, width] with its last two axes as one.
Tensor split_heads(const Tensor& x, int64_t heads) {
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 1, 2);
}

struct AttentionRow {
  std::string name;
  Shape query, key, value;
  bool is_causal = false;
  double dropout = 0;
  Input mask = absent(), bias = absent(), past = absent();
};

void add_attention(Cases& cases, const AttentionRow& row) {
  cases.add("attention_" + row.name,
            {normal(row.query), normal(row.key), normal(row.value), row.mask, row.bias, row.past,
             given(make_generator(5)).as(Input::state)},
            [causal = row.is_causal, rate = row.dropout](const Tensors& in) {
              return scaled_dot_product_attention(in[0], in[1], in[2],
                                                  {.mask = in[3],
                                                   .is_causal = causal,
                                                   .dropout = rate,
                                                   .generator = in[6],
                                                   .bias = in[4],
                                                   .past = in[5]});
            });
}

Input past_lengths(const std::vector<int64_t>& lengths) {
  return given(Tensor::from<int64_t>({std::ssize(lengths)}, lengths));
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const AttentionRow& row :
       std::vector<AttentionRow>{{"of_matrices", {3, 5}, {7, 5}, {7, 2}},
                                 {"to_one_key", {2, 3, 1}, {2, 1, 1}, {2, 1, 1}},
                                 {"wide", {1, 5, 131}, {1, 6, 131}, {1, 6, 70}},
                                 {"across_tiles", {1, 67, 9}, {1, 263, 9}, {1, 263, 17}},
                                 {"causal_across_tiles", {270, 4}, {270, 4}, {270, 3}, true},
                                 {"causal_with_more_keys", {2, 3, 5, 8}, {2, 3, 70, 8}, {2, 3, 70, 8}, true},
                                 {"causal_across_blocks", {1100, 2}, {3, 2}, {3, 2}, true},
                                 {"grouped", {2, 6, 5, 4}, {2, 2, 7, 4}, {2, 2, 7, 3}, true},
                                 {"broadcast", {3, 1, 2, 4, 3}, {2, 1, 5, 3}, {5, 2}},
                                 {.name = "with_padding",
                                  .query{2, 2, 3, 4},
                                  .key{2, 2, 3, 4},
                                  .value{2, 2, 3, 5},
                                  .mask = attention_mask({2, 1, 1, 3})},
                                 {.name = "with_a_mask_and_dropout",
                                  .query{2, 50, 3},
                                  .key{2, 259, 3},
                                  .value{2, 259, 2},
                                  .dropout = 0.3,
                                  .mask = attention_mask({50, 259})},
                                 {.name = "with_a_sliding_mask",
                                  .query{100, 3},
                                  .key{520, 3},
                                  .value{520, 2},
                                  .mask = sliding_mask({100, 520}, 70),
                                  .bias = normal({100, 520})},
                                 {.name = "with_a_bias_for_each_head",
                                  .query{3, 2, 66, 3},
                                  .key{3, 1, 67, 3},
                                  .value{3, 1, 67, 2},
                                  .is_causal = true,
                                  .bias = normal({1, 2, 66, 67})},
                                 {.name = "with_a_bias_for_each_key",
                                  .query{2, 2, 70, 2},
                                  .key{2, 2, 5, 2},
                                  .value{2, 2, 5, 2},
                                  .dropout = 0.5,
                                  .bias = normal({2, 1, 1, 5})},
                                 {.name = "with_a_bias_for_each_query",
                                  .query{4, 3},
                                  .key{5, 3},
                                  .value{5, 3},
                                  .bias = normal({4, 1})},
                                 {.name = "in_windows",
                                  .query{2, 1, 3, 2, 4, 3},
                                  .key{2, 2, 3, 2, 4, 3},
                                  .value{2, 2, 3, 2, 4, 3},
                                  .mask = attention_mask({3, 1, 4, 4}),
                                  .bias = normal({2, 1, 1, 2, 4, 4})},
                                 {.name = "to_a_cache_of_one_query",
                                  .query{1, 2, 1, 8},
                                  .key{1, 2, 600, 8},
                                  .value{1, 2, 600, 8},
                                  .past = past_lengths({530})},
                                 {.name = "to_a_cache_for_each_row",
                                  .query{3, 4, 2, 5},
                                  .key{3, 2, 70, 5},
                                  .value{3, 2, 70, 3},
                                  .bias = normal({2, 70}),
                                  .past = past_lengths({0, 68, 9})},
                                 // Rows that are whole packs of 16 bytes, which is what tensor cores take.
                                 {"packed_causal", {2, 133, 24}, {1, 133, 24}, {1, 133, 8}, true, 0.2},
                                 {"packed_and_wide", {19, 128}, {35, 128}, {35, 72}},
                                 {.name = "packed_with_a_sliding_mask",
                                  .query{66, 8},
                                  .key{210, 8},
                                  .value{210, 64},
                                  .mask = sliding_mask({66, 210}, 40),
                                  .bias = normal({66, 210})},
                                 {.name = "packed_with_padding",
                                  .query{2, 2, 3, 8},
                                  .key{2, 2, 5, 8},
                                  .value{2, 2, 5, 8},
                                  .dropout = 0.3,
                                  .mask = attention_mask({2, 1, 1, 5})},
                                 {.name = "packed_to_a_cache",
                                  .query{2, 2, 2, 8},
                                  .key{2, 1, 140, 8},
                                  .value{2, 1, 140, 8},
                                  .past = past_lengths({0, 68})}}) {
    add_attention(cases, row);
  }

  // A cache is read as it is stored, and one of four axes is channels-last.
  const Input cache{[](Random& random) { return normal({2, 3, 40, 8}).make(random).to(DType::bfloat16); },
                    Input::state};
  cases.add("attention_to_a_cache_in_bfloat16",
            {normal({2, 3, 2, 8}).as(Input::fixed), cache, past_lengths({5, 38})}, [](const Tensors& in) {
              return scaled_dot_product_attention(in[0], in[1], in[1], {.past = in[2]});
            });

  for (const bool is_causal : {false, true}) {
    for (const int64_t shared : {4, 2}) {
      // Contiguous rows of 16 bytes or more, which is what cuDNN takes.
      cases.add(fmt::format("attention_{}to_{}_heads_of_one_product", is_causal ? "causal_" : "", shared),
                {normal({2, 11, (4 + 2 * shared) * 8})}, [=](const Tensors& in) {
                  const Tensor heads = split_heads(in[0], 4 + 2 * shared);
                  const Tensor y = scaled_dot_product_attention(
                      slice(heads, 1, 0, 4), slice(heads, 1, 4, 4 + shared),
                      slice(heads, 1, 4 + shared, 4 + 2 * shared), {.is_causal = is_causal, .scale = 0.25});
                  return reshape(transpose(y, 1, 2), {2, 11, 32});
                });
    }
  }
}

}  // namespace plumb::verify
