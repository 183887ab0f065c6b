#include "cpu/tuned/gemm_pairs.h"

namespace plumb::cpu::tuned {
namespace {

template <class T>
const simd::Pairing<T>& pairing(const Context& context) {
  if constexpr (std::is_same_v<T, float>) {
    return context.pairs->of_floats;
  } else {
    return context.pairs->of_bfloats;
  }
}

/// At most `packed_rows` of A [m, k], stored either way. `buffer` has room for them twice.
template <class T>
simd::Tiles pair_tiles(const Context& context, const simd::MatrixOf<T>& a, int64_t m, int64_t k,
                       float* buffer) {
  if (a.column == 1) return pair_rows(context, a, m, k, buffer);
  float* const columns = buffer + gemm_tile_floats;
  pairing<T>(context).across(a.data, a.column, k, m, columns, packed_rows, context.simd.panel);
  return pack_tiles(context.simd, {columns, 1, packed_rows}, m, ceil_div(k, 2), buffer);
}

/// The products of one block of B with some rows of A. Their sums are in C, or else in `sums`.
template <class T, class Result>
void multiply_block(const Context& context, const GemmCallOf<T, Result>& call, const GemmBlock& block,
                    simd::Product product, float* sums) {
  const GemmCallOf<T, Result> part = restricted(call, block.rows, block.columns);
  const bool is_last = block.depth.end == call.k;
  if constexpr (std::is_same_v<Result, float>) {
    product.c = part.c;
    product.c_row = part.c_row;
    if (is_last) product.epilogue = part.epilogue;
    context.pairs->multiply(product);
  } else {
    product.c = sums;
    // Whole vectors, which are stored fastest.
    product.n = product.c_row = round_up(part.n, context.simd.lanes);
    context.pairs->multiply(product);
    for (int64_t row = 0; is_last && row < part.m; ++row)
      context.simd.bfloats.apply_epilogue(sums + row * product.c_row, part.n, part.c + row * part.c_row,
                                          shifted(part.epilogue, row * part.c_row));
  }
}

}  // namespace

template <class T>
simd::Tiles pair_rows(const Context& context, const simd::MatrixOf<T>& a, int64_t m, int64_t k,
                      float* buffer) {
  pairing<T>(context).along(a.data, a.row, m, k, buffer, paired_row(k));
  return tiles_of({buffer, paired_row(k), 1});
}

template <class T>
simd::Panels pair_panels(const Context& context, const simd::MatrixOf<T>& b, int64_t k, int64_t n,
                         float* buffer) {
  const int64_t panel = context.simd.panel;
  const simd::Panels panels{.data = buffer, .panel = ceil_div(k, 2) * panel, .step = panel};
  if (b.column == 1) {
    pairing<T>(context).across(b.data, b.row, k, n, buffer, panel, panels.panel);
    return panels;
  }
  // A piece of a panel is paired in the first cache, and then transposed as floats are.
  constexpr int64_t piece = 128;
  alignas(64) float paired[most_panel * piece];
  for (int64_t j = 0; j < n; j += panel) {
    for (int64_t p = 0; p < k; p += 2 * piece) {
      const int64_t columns = std::min(panel, n - j);
      const int64_t count = std::min(2 * piece, k - p);
      pairing<T>(context).along(submatrix(b, p, j).data, b.column, columns, count, paired, piece);
      pack_panels(context.simd, {paired, 1, piece}, ceil_div(count, 2), columns,
                  buffer + j / panel * panels.panel + p / 2 * panel);
    }
  }
  return panels;
}

template <class T, class Result>
void multiply_in_pairs(const Context& context, const GemmCallOf<T, Result>& call, float* buffer,
                       bool accumulate) {
  const int64_t panel = context.simd.panel;
  BlockOfB size = choose_block_of_b(ceil_div(call.k, 2), call.n, panel);
  size.depth *= 2;
  size.width = std::min(size.width, kept_sums / packed_rows / panel * panel);
  // Between blocks along k, each row of a band keeps its sums. Each band packs B again.
  const bool keeps_sums = !std::is_same_v<Result, float> && size.depth < call.k;
  const int64_t band = keeps_sums ? even_block(call.m, kept_sums / size.width) : call.m;
  float* const panels = buffer + 2 * gemm_tile_floats;
  float* const sums = panels + gemm_panel_floats;

  const auto multiply_band = [&](Range all_rows, Range columns) {
    // With k = 0, one empty block still stores C.
    for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += size.depth) {
      const Range depth = block_from(p, size.depth, call.k);
      const simd::Panels b =
          pair_panels(context, submatrix(call.b, p, columns.begin), depth.size(), columns.size(), panels);
      for (int64_t i = all_rows.begin; i < all_rows.end; i += packed_rows) {
        const GemmBlock block{block_from(i, packed_rows, all_rows.end), columns, depth};
        multiply_block(
            context, call, block,
            {.m = block.rows.size(),
             .n = columns.size(),
             .k = ceil_div(depth.size(), 2),
             .a = pair_tiles(context, submatrix(call.a, i, p), block.rows.size(), depth.size(), buffer),
             .b = b,
             .c = nullptr,
             .c_row = 0,
             .accumulate = accumulate || p > 0,
             .ahead = packed_after(call, block, size)},
            sums + (keeps_sums ? (i - all_rows.begin) * size.width : 0));
      }
    }
  };
  for (int64_t i = 0; i < call.m; i += band) {
    for (int64_t j = 0; j < call.n; j += size.width)
      multiply_band(block_from(i, band, call.m), block_from(j, size.width, call.n));
  }
}

bool are_pairs_right(const Context& context) {
  // Whole numbers that bfloat16 holds, with sums that float32 does.
  constexpr int64_t side = 37;
  std::vector<float> values(side * side);
  for (int64_t i = 0; i < side * side; ++i) values[i] = static_cast<float>(i * i % 251 - 125);
  // These are rounded back to them, if rounding is to the nearest.
  std::vector<float> factors = values;
  for (int64_t i = 0; i < side * side; ++i) factors[i] *= i % 3 == 0 ? 1 - 0x1p-10F : 1 + 0x1p-10F;
  std::vector<float> buffer(pair_buffer_floats<float>);
  std::vector<float> product(side * side);
  for (const int64_t a_row : {side, int64_t{1}}) {
    for (const int64_t b_row : {side, int64_t{1}}) {
      const simd::Matrix a{factors.data(), a_row, side / a_row};
      const simd::Matrix b{factors.data(), b_row, side / b_row};
      multiply_in_pairs<float>(context, {side, side, side, a, b, product.data(), side}, buffer.data());
      for (int64_t i = 0; i < side * side; ++i) {
        for (int64_t p = 0; p < side; ++p)
          product[i] -= values[i / side * a.row + p * a.column] * values[p * b.row + i % side * b.column];
        if (product[i] != 0) return false;
      }
    }
  }
  return true;
}

template void multiply_in_pairs(const Context&, const GemmCall&, float*, bool);
template void multiply_in_pairs(const Context&, const GemmCallOf<BFloat16>&, float*, bool);
template void multiply_in_pairs(const Context&, const GemmCallOf<BFloat16, float>&, float*, bool);
template simd::Tiles pair_rows(const Context&, const simd::Matrix&, int64_t, int64_t, float*);
template simd::Panels pair_panels(const Context&, const simd::Matrix&, int64_t, int64_t, float*);

}  // namespace plumb::cpu::tuned
