#include "cpu/tuned/gemm.h"

#include <limits>

#include "cpu/tuned/gemm_blocks.h"
#include "cpu/tuned/gemm_pairs.h"

// C is cut into a grid of parts, and a thread multiplies each alone. Usually it packs B in the blocks that
// gemm_blocks.h describes. When A has few rows, packing B would cost as much as the product, so three other
// methods read B where it lies. choose_method() picks one of the four. bfloat16 has its own, in
// gemm_pairs.cpp.

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

struct GemmBuffers {
  float *tiles, *panels;
};

/// For a method that cannot apply the epilogue as it stores.
void apply_epilogue_to_c(const simd::Routines& simd, const GemmCall& call) {
  for (int64_t row = 0; row < call.m; ++row) {
    const int64_t start = row * call.c_row;
    simd.apply_epilogue(call.c + start, call.n, call.c + start, shifted(call.epilogue, start));
  }
}

/// Each value of C is the dot product of a row of A and a column of B, with vectors along k.
void multiply_by_dots(const simd::Routines& simd, const GemmCall& call) {
  simd.dot_rows(call.a.data, call.m, call.b.data, call.n, call.k, call.c, call.c_row);
  apply_epilogue_to_c(simd, call);
}

/// C' = B' A', so that the large B is read once, where it lies, and only the small A is packed. Some rows of
/// C' are made in the buffer for tiles, and then transposed into C.
void multiply_transposed(const simd::Routines& simd, const GemmCall& call, GemmBuffers buffers) {
  constexpr int64_t longest_run = 256;
  constexpr int64_t rows_at_a_time = 8 * tile_rows;
  const int64_t width = round_up(call.m, simd.lanes);
  const int64_t depth = even_block(call.k, block_floats / round_up(call.m, simd.panel));
  const int64_t height = even_block(call.n, gemm_tile_floats / width - tile_rows, tile_rows);
  const bool a_is_one_block = depth >= call.k;
  simd::Panels packed_a{};
  for (int64_t j = 0; j < call.n; j += height) {
    const GemmCall part = restricted(call, {0, call.m}, block_from(j, height, call.n));
    for (int64_t p = 0; p < call.k; p += depth) {
      const int64_t k = std::min(depth, call.k - p);
      if (j == 0 || !a_is_one_block)
        packed_a = pack_panels(simd, transpose_of(submatrix(call.a, 0, p)), k, call.m, buffers.panels);
      // A block can be thousands deep, and a float32 sum that long loses bits. So a few rows at a time, while
      // they are in the cache, are summed in shorter runs.
      const int64_t run = even_block(k, longest_run);
      for (int64_t i = 0; i < part.n; i += rows_at_a_time) {
        for (int64_t q = 0; q < k; q += run) {
          simd::Panels b = packed_a;
          b.data += q * b.step;
          simd.multiply({.m = std::min(rows_at_a_time, part.n - i),
                         .n = width,
                         .k = std::min(run, k - q),
                         .a = tiles_of(transpose_of(submatrix(part.b, p + q, i))),
                         .b = b,
                         .c = buffers.tiles + i * width,
                         .c_row = width,
                         .accumulate = p + q > 0});
        }
      }
    }
    simd.transpose(buffers.tiles, width, part.n, part.m, part.c, part.c_row);
    apply_epilogue_to_c(simd, part);
  }
}

/// One tile of A reads B once, so packing would only read it twice. It goes along a few rows at a time.
void multiply_in_place(const simd::Routines& simd, const GemmCall& call) {
  // Deeper if there would be so many blocks that their float32 sum would drift.
  const int64_t depth = even_block(call.k, std::clamp<int64_t>(call.k / 1024, 16, 4096));
  for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += depth) {
    const int64_t k = std::min(depth, call.k - p);
    simd.multiply({.m = call.m,
                   .n = call.n,
                   .k = k,
                   .a = tiles_of(submatrix(call.a, 0, p)),
                   .b = panels_of(simd, submatrix(call.b, p, 0)),
                   .c = call.c,
                   .c_row = call.c_row,
                   .accumulate = p > 0,
                   .epilogue = p + k == call.k ? call.epilogue : simd::Epilogue{}});
  }
}

/// Memory delivers long runs best, so a block's depth is limited to suit the rows of the larger operand.
int64_t depth_limit(const GemmCall& call, int64_t panel) {
  const int64_t depth_at_full_width = block_floats / round_up(call.n, panel);
  // B is the larger, and a shallow block holds more of each of its rows.
  if (call.m <= few_rows && call.b.column == 1)
    return std::clamp<int64_t>(depth_at_full_width, 96, most_depth);
  // A is, and a deep block reads more of each of its rows.
  if (call.a.column == 1) return std::max(most_depth, depth_at_full_width);
  // A is packed again for each block across B, so a shallow, wide block saves more than it costs.
  return std::clamp<int64_t>(depth_at_full_width, 192, most_depth);
}

void multiply_by_packed_b(const simd::Routines& simd, const GemmCall& call, GemmBuffers buffers) {
  const BlockOfB size = choose_block_of_b(call.k, call.n, simd.panel, depth_limit(call, simd.panel));
  // Stored by rows, A is used where it lies.
  const bool packs_a = call.a.column != 1;
  const int64_t height = packs_a ? packed_rows : call.m;
  for (int64_t j = 0; j < call.n; j += size.width) {
    const Range columns = block_from(j, size.width, call.n);
    // With k = 0, one empty block still stores C.
    for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += size.depth) {
      const Range depth = block_from(p, size.depth, call.k);
      const simd::Panels b =
          pack_panels(simd, submatrix(call.b, p, j), depth.size(), columns.size(), buffers.panels);
      for (int64_t i = 0; i < call.m; i += height) {
        const Range rows = block_from(i, height, call.m);
        const GemmCall part = restricted(call, rows, columns);
        const simd::Matrix a = submatrix(part.a, 0, p);
        simd.multiply({.m = part.m,
                       .n = part.n,
                       .k = depth.size(),
                       .a = packs_a ? pack_tiles(simd, a, part.m, depth.size(), buffers.tiles) : tiles_of(a),
                       .b = b,
                       .c = part.c,
                       .c_row = part.c_row,
                       .accumulate = p > 0,
                       .epilogue = depth.end == call.k ? part.epilogue : simd::Epilogue{},
                       .ahead = packed_after(call, {rows, columns, depth}, size)});
      }
    }
  }
}

enum class GemmMethod : uint8_t { dots, transposed, in_place, packed_b };

GemmMethod choose_method(const simd::Routines& simd, const GemmCall& call) {
  // Transposed, this many rows would leave most of a vector empty.
  constexpr int64_t dotted_rows = 4;
  // As a linear layer's weights are, going forward.
  const bool b_in_long_columns = call.b.row == 1 && call.b.column == call.k && call.k >= 32;
  const bool a_in_rows = call.a.column == 1 && call.a.row == call.k;
  if (b_in_long_columns && a_in_rows && call.m <= dotted_rows) return GemmMethod::dots;
  if (b_in_long_columns && call.m <= few_rows && call.m < call.n) return GemmMethod::transposed;
  // B is read in whole vectors, so its rows must end with one.
  if (call.b.column == 1 && call.n % simd.lanes == 0 && call.m <= tile_rows) return GemmMethod::in_place;
  return GemmMethod::packed_b;
}

/// A small product is not worth waking every thread. A large one has several parts for each, to even them
/// out.
template <class T>
int64_t choose_part_count(const GemmCallOf<T>& call, int threads) {
  constexpr int64_t products_worth_a_thread = 1 << 17;
  constexpr int64_t products_worth_sharing_out = 1 << 27;
  const int64_t products = call.m * call.n * std::min(call.k, int64_t{1} << 20);
  const int64_t parts = std::clamp<int64_t>(products / products_worth_a_thread, 1, threads);
  return parts > 1 && products / parts > products_worth_sharing_out ? parts * ThreadPool::tasks_per_thread
                                                                    : parts;
}

struct Grid {
  int64_t rows, columns;
};

/// The cut of C whose largest part takes the least time. Beside its products, each part packs its own columns
/// of B and reads its own rows of A.
template <class T>
Grid choose_grid(const GemmCallOf<T>& call, const Context& context) {
  constexpr int64_t products_worth_a_read = 8;
  const int64_t parts = choose_part_count(call, context.threads());
  Grid best{1, 1};
  int64_t best_cost = std::numeric_limits<int64_t>::max();
  for (int64_t columns = 1; columns <= std::min(parts, ceil_div(call.n, context.simd.panel)); ++columns) {
    const int64_t rows = std::min(parts / columns, ceil_div(call.m, tile_rows));
    const int64_t height = round_up(ceil_div(call.m, rows), tile_rows);
    const int64_t width = round_up(ceil_div(call.n, columns), context.simd.panel);
    const int64_t cost = height * width + products_worth_a_read * (width + height);
    if (cost < best_cost) {
      best = {rows, columns};
      best_cost = cost;
    }
  }
  return best;
}

void multiply_floats(const simd::Routines& simd, const GemmCall& call, GemmBuffers buffers) {
  switch (choose_method(simd, call)) {
    case GemmMethod::dots:
      return multiply_by_dots(simd, call);
    case GemmMethod::transposed:
      return multiply_transposed(simd, call, buffers);
    case GemmMethod::in_place:
      return multiply_in_place(simd, call);
    case GemmMethod::packed_b:
      return multiply_by_packed_b(simd, call, buffers);
  }
}

}  // namespace

template <class T>
Gemm<T>::Gemm(const Context& context, Workspace& workspace)
    : context_(context),
      buffers_(workspace.add_per_thread(
          context.pairs != nullptr ? pair_buffer_floats<T> : gemm_tile_floats + gemm_panel_floats,
          context.threads())) {}

template <class T>
void Gemm<T>::operator()(const Operands& operands, const GemmCallOf<T>& call) const {
  if (call.m == 0) return;
  const Grid grid = choose_grid(call, context_);
  context_.pool.run(grid.rows * grid.columns, [&](int64_t task, int thread) {
    const Range rows = part_of(call.m, grid.rows, task / grid.columns, tile_rows);
    const Range columns = part_of(call.n, grid.columns, task % grid.columns, context_.simd.panel);
    on_thread(operands, restricted(call, rows, columns), thread);
  });
}

template <class T>
template <class Result>
void Gemm<T>::on_thread(const Operands& operands, const GemmCallOf<T, Result>& call, int thread) const {
  float* const buffer = buffers_.at(operands, thread);
  if constexpr (std::is_same_v<T, float>) {
    if (context_.pairs == nullptr)
      return multiply_floats(context_.simd, call, {buffer, buffer + gemm_tile_floats});
  }
  multiply_in_pairs(context_, call, buffer);
}

template class Gemm<float>;
template class Gemm<BFloat16>;
template void Gemm<float>::on_thread(const Operands&, const GemmCall&, int) const;
template void Gemm<BFloat16>::on_thread(const Operands&, const GemmCallOf<BFloat16>&, int) const;
template void Gemm<BFloat16>::on_thread(const Operands&, const GemmCallOf<BFloat16, float>&, int) const;

}  // namespace plumb::cpu::tuned
