#include "cpu/tuned/gemm.h"

#include <limits>

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// A tile of A this deep takes a quarter of the first cache, and a block of B half of a small second one.
constexpr int64_t most_depth = 384;
constexpr int64_t block_floats = 56 << 10;
constexpr int64_t most_panel = 32;
constexpr int64_t packed_rows = 16 * tile_rows;
/// Up to this many rows of A, B is read so few times that how it reaches the cache matters.
constexpr int64_t few_rows = 128;
/// Up to this many would leave most of a vector empty.
constexpr int64_t dotted_rows = 4;

struct Blocking {
  Blocking(int64_t k, int64_t n, int64_t panel, int64_t deepest = most_depth)
      : depth(even_block(k, deepest)), width(even_block(n, block_floats / depth / panel * panel, panel)) {}

  int64_t depth, width;
};

simd::Matrix from(const simd::Matrix& matrix, int64_t i, int64_t j) {
  return {matrix.data + i * matrix.row + j * matrix.column, matrix.row, matrix.column};
}

/// The first rows and columns of a matrix.
simd::Ahead corner_of(const simd::Matrix& matrix, int64_t rows, int64_t columns) {
  return matrix.column == 1 ? simd::Ahead{matrix.data, columns, rows, matrix.row}
                            : simd::Ahead{matrix.data, rows, columns, matrix.column};
}

/// Memory delivers long runs best, so the blocks are shaped for the rows of the larger operand.
int64_t deepest_block(const GemmCall& call, int64_t panel) {
  const int64_t fitting = block_floats / round_up(call.n, panel);
  if (call.m <= few_rows && call.b.column == 1) return std::clamp<int64_t>(fitting, 96, most_depth);
  return call.a.column == 1 ? std::max(most_depth, fitting) : most_depth;
}

struct Grid {
  int64_t rows, columns;
};

/// The cut of C into parts that finishes first. Each part packs its own columns of B and reads its own rows
/// of A.
Grid choose_grid(const GemmCall& call, const Context& context) {
  constexpr int64_t products_worth_a_thread = 1 << 17;
  constexpr int64_t products_worth_sharing_out = 1 << 27;
  const int64_t products = call.m * call.n * std::min(call.k, int64_t{1} << 20);
  int64_t parts = std::clamp<int64_t>(products / products_worth_a_thread, 1, context.threads());
  if (parts > 1 && products / parts > products_worth_sharing_out) parts *= ThreadPool::tasks_per_thread;

  Grid best{1, 1};
  int64_t best_cost = std::numeric_limits<int64_t>::max();
  for (int64_t columns = 1; columns <= std::min(parts, ceil_div(call.n, context.simd.panel)); ++columns) {
    const int64_t rows = std::min(parts / columns, ceil_div(call.m, tile_rows));
    const int64_t height = round_up(ceil_div(call.m, rows), tile_rows);
    const int64_t width = round_up(ceil_div(call.n, columns), context.simd.panel);
    const int64_t cost = height * width + 8 * (width + height);
    if (cost < best_cost) {
      best = {rows, columns};
      best_cost = cost;
    }
  }
  return best;
}

}  // namespace

Gemm::Gemm(const Context& context, Workspace& workspace)
    : context_(context),
      tiles_(workspace.add(packed_rows * most_depth, context.threads())),
      panels_(workspace.add(block_floats + most_panel * most_depth, context.threads())) {}

void Gemm::operator()(const Operands& operands, const GemmCall& call) const {
  if (call.m == 0) return;
  const Grid grid = choose_grid(call, context_);
  context_.pool.run(grid.rows * grid.columns, [&](int64_t task, int thread) {
    const Range rows = part_of(call.m, grid.rows, task / grid.columns, tile_rows);
    const Range columns = part_of(call.n, grid.columns, task % grid.columns, context_.simd.panel);
    const int64_t corner = rows.begin * call.c_row + columns.begin;
    on_thread(
        operands,
        {rows.size(), columns.size(), call.k, from(call.a, rows.begin, 0), from(call.b, 0, columns.begin),
         call.c + corner, call.c_row, shifted(call.finish, corner, columns.begin)},
        thread);
  });
}

void Gemm::on_thread(const Operands& operands, const GemmCall& call, int thread) const {
  float* const tiles = tiles_.at(operands, thread);
  float* const panels = panels_.at(operands, thread);
  const bool b_by_columns = call.b.row == 1 && call.b.column == call.k;
  if (b_by_columns && call.m <= dotted_rows && call.a.column == 1 && call.a.row == call.k && call.k >= 32) {
    context_.simd.dot_rows(call.a.data, call.m, call.b.data, call.n, call.k, call.c, call.c_row);
    finish_rows(call, {0, call.n});
  } else if (b_by_columns && call.m <= few_rows && call.m < call.n && call.k >= 32) {
    multiply_transposed(call, tiles, panels);
  } else if (call.b.column == 1 && call.m <= tile_rows && call.n % context_.simd.lanes == 0) {
    multiply_in_place(call);
  } else {
    multiply_by_packed_b(call, tiles, panels);
  }
}

void Gemm::finish_rows(const GemmCall& call, Range columns) const {
  for (int64_t row = 0; row < call.m; ++row) {
    const int64_t start = row * call.c_row + columns.begin;
    context_.simd.finish(call.c + start, columns.size(), call.c + start,
                         shifted(call.finish, start, columns.begin));
  }
}

/// C' = B' A', so that the large B is read once, where it lies, and only the small A is packed.
void Gemm::multiply_transposed(const GemmCall& call, float* products, float* panels) const {
  const simd::Routines& simd = context_.simd;
  const int64_t width = round_up(call.m, simd.lanes);
  const int64_t depth = even_block(call.k, block_floats / round_up(call.m, simd.panel));
  const int64_t height = even_block(call.n, packed_rows * most_depth / width - tile_rows, tile_rows);
  for (int64_t j = 0; j < call.n; j += height) {
    const int64_t n = std::min(height, call.n - j);
    for (int64_t p = 0; p < call.k; p += depth) {
      const int64_t k = std::min(depth, call.k - p);
      if (j == 0 || depth < call.k)
        simd.pack_columns(from({call.a.data, call.a.column, call.a.row}, p, 0), k, call.m, panels,
                          k * simd.panel);
      simd.multiply({.m = n,
                     .n = width,
                     .k = k,
                     .a = from(call.b, p, j).data,
                     .a_tile = tile_rows * call.k,
                     .a_row = call.k,
                     .a_step = 1,
                     .b = panels,
                     .b_panel = k * simd.panel,
                     .b_step = simd.panel,
                     .c = products,
                     .c_row = width,
                     .accumulate = p > 0});
    }
    simd.transpose(products, width, n, call.m, call.c + j, call.c_row);
    finish_rows(call, {j, j + n});
  }
}

/// One tile of A reads B once, so packing would only read it twice. It goes along a few rows at a time.
void Gemm::multiply_in_place(const GemmCall& call) const {
  // Deeper if there would be so many blocks that their float32 sum would drift.
  const int64_t depth = even_block(call.k, std::clamp<int64_t>(call.k / 1024, 16, 4096));
  for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += depth) {
    const int64_t k = std::min(depth, call.k - p);
    context_.simd.multiply({.m = call.m,
                            .n = call.n,
                            .k = k,
                            .a = from(call.a, 0, p).data,
                            .a_tile = tile_rows * call.a.row,
                            .a_row = call.a.row,
                            .a_step = call.a.column,
                            .b = from(call.b, p, 0).data,
                            .b_panel = context_.simd.panel,
                            .b_step = call.b.row,
                            .c = call.c,
                            .c_row = call.c_row,
                            .accumulate = p > 0,
                            .finish = p + k == call.k ? call.finish : simd::Finish{}});
  }
}

void Gemm::multiply_by_packed_b(const GemmCall& call, float* tiles, float* panels) const {
  const simd::Routines& simd = context_.simd;
  // Stored by rows, A is used where it lies.
  const bool pack_a = call.a.column != 1;
  const Blocking blocks(call.k, call.n, simd.panel, deepest_block(call, simd.panel));
  const int64_t height = pack_a ? packed_rows : call.m;
  for (int64_t j = 0; j < call.n; j += blocks.width) {
    const int64_t n = std::min(blocks.width, call.n - j);
    for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += blocks.depth) {
      const int64_t k = std::min(blocks.depth, call.k - p);
      simd.pack_columns(from(call.b, p, j), k, n, panels, k * simd.panel);
      for (int64_t i = 0; i < call.m; i += height) {
        const int64_t m = std::min(height, call.m - i);
        const simd::Matrix a = from(call.a, i, p);
        const int64_t corner = i * call.c_row + j;
        simd::Product product{.m = m,
                              .n = n,
                              .k = k,
                              .a = a.data,
                              .a_tile = tile_rows * a.row,
                              .a_row = a.row,
                              .a_step = 1,
                              .b = panels,
                              .b_panel = k * simd.panel,
                              .b_step = simd.panel,
                              .c = call.c + corner,
                              .c_row = call.c_row,
                              .accumulate = p > 0};
        if (p + k == call.k) product.finish = shifted(call.finish, corner, j);
        if (i + m < call.m) {
          product.ahead = corner_of(from(call.a, i + m, p), std::min(m, call.m - i - m), k);
        } else if (p + k < call.k) {
          product.ahead = corner_of(from(call.b, p + k, j), std::min(k, call.k - p - k), n);
        } else if (j + n < call.n) {
          product.ahead = corner_of(from(call.b, 0, j + n), blocks.depth, std::min(n, call.n - j - n));
        }
        if (pack_a) pack_a_of(product, a, tiles, simd);
        simd.multiply(product);
      }
    }
  }
}

void pack_a_of(simd::Product& product, const simd::Matrix& a, float* tiles, const simd::Routines& simd) {
  simd.pack_rows(a, product.m, product.k, tiles);
  product.a = tiles;
  product.a_tile = product.k * tile_rows;
  product.a_row = 1;
  product.a_step = tile_rows;
}

PackedMatrix::PackedMatrix(const Context& context, Workspace& workspace, int64_t k, int64_t n, int64_t copies)
    : context_(context),
      k_(k),
      n_(n),
      copies_(copies),
      panels_(workspace.add(k * round_up(n, context.simd.panel), copies)) {}

void PackedMatrix::pack(const Operands& operands, const simd::Matrix& b, int64_t stride) const {
  const int64_t panel = context_.simd.panel;
  const int64_t width = round_up(std::max<int64_t>(grain_for(k_), 64), panel);
  const int64_t strips = ceil_div(n_, width);
  context_.pool.for_ranges(
      copies_ * strips, grain_for(k_ * std::min(n_, width)), [&](int64_t begin, int64_t end) {
        for (int64_t strip = begin; strip < end; ++strip) {
          const int64_t copy = strip / strips;
          const int64_t j = strip % strips * width;
          context_.simd.pack_columns({b.data + copy * stride + j * b.column, b.row, b.column}, k_,
                                     std::min(width, n_ - j), panels_.at(operands, copy) + j * k_,
                                     k_ * panel);
        }
      });
}

void PackedMatrix::multiply(const Operands& operands, const Call& call) const {
  const int64_t panel = context_.simd.panel;
  const bool by_panels = call.m <= few_rows;
  const Blocking blocks(k_, n_, panel);
  const int64_t width = by_panels ? n_ : blocks.width;
  const int64_t products = ceil_div(n_, width) * ceil_div(k_, blocks.depth);
  simd::Ahead ahead{call.ahead.data, call.ahead.count / products};
  for (int64_t j = 0; j < n_; j += width) {
    for (int64_t p = 0; p < k_; p += blocks.depth, ahead.data += ahead.count) {
      const int64_t k = std::min(blocks.depth, k_ - p);
      const float* first = panels_.at(operands, call.copy) + j * k_;
      context_.simd.multiply({.m = call.m,
                              .n = std::min(width, n_ - j),
                              .k = k,
                              .a = call.a + p,
                              .a_tile = tile_rows * call.a_row,
                              .a_row = call.a_row,
                              .a_step = 1,
                              .b = first + p * panel,
                              .b_panel = k_ * panel,
                              .b_step = panel,
                              .c = call.c + j,
                              .c_row = call.c_row,
                              .accumulate = call.accumulate || p > 0,
                              .finish = p + k == k_ ? shifted(call.finish, j, j) : simd::Finish{},
                              .ahead = ahead,
                              .by_panels = by_panels,
                              .next_b = first + (p + k) % k_ * panel});
    }
  }
}

}  // namespace plumb::cpu::tuned
