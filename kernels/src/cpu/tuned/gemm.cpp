#include "cpu/tuned/gemm.h"

#include <limits>

#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/matmul.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// A tile of A this deep takes a quarter of the first cache, and a block of B half of a small second one.
constexpr int64_t most_depth = 384;
constexpr int64_t block_floats = 56 << 10;
constexpr int64_t most_panel = 32;
constexpr int64_t packed_rows = 16 * tile_rows;

struct Blocking {
  Blocking(int64_t k, int64_t n, int64_t panel)
      : depth(even_block(k, most_depth)), width(even_block(n, block_floats / depth / panel * panel, panel)) {}

  int64_t depth, width;
};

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
    multiply_part(call, part_of(call.m, grid.rows, task / grid.columns, tile_rows),
                  part_of(call.n, grid.columns, task % grid.columns, context_.simd.panel),
                  tiles_.at(operands, thread), panels_.at(operands, thread));
  });
}

void Gemm::multiply_part(const GemmCall& call, Range rows, Range columns, float* tiles, float* panels) const {
  const simd::Routines& simd = context_.simd;
  const Blocking blocks(call.k, columns.size(), simd.panel);
  // Stored by rows, A is used where it lies.
  const bool pack_a = call.a.column != 1;
  const int64_t height = pack_a ? packed_rows : rows.size();
  for (int64_t j = columns.begin; j < columns.end; j += blocks.width) {
    const int64_t n = std::min(blocks.width, columns.end - j);
    for (int64_t p = 0; p < std::max<int64_t>(call.k, 1); p += blocks.depth) {
      const int64_t k = std::min(blocks.depth, call.k - p);
      simd.pack_columns({call.b.data + p * call.b.row + j * call.b.column, call.b.row, call.b.column}, k, n,
                        panels, k * simd.panel);
      for (int64_t i = rows.begin; i < rows.end; i += height) {
        const int64_t m = std::min(height, rows.end - i);
        const float* a = call.a.data + i * call.a.row + p * call.a.column;
        const int64_t corner = i * call.c_row + j;
        simd::Product product{m,
                              n,
                              k,
                              a,
                              tile_rows * call.a.row,
                              call.a.row,
                              1,
                              panels,
                              k * simd.panel,
                              simd.panel,
                              call.c + corner,
                              call.c_row,
                              p > 0};
        if (p + k == call.k) product.finish = shifted(call.finish, corner, j);
        if (pack_a) {
          simd.pack_rows({a, 1, call.a.column}, m, k, tiles);
          product.a = tiles;
          product.a_tile = k * tile_rows;
          product.a_row = 1;
          product.a_step = tile_rows;
        }
        simd.multiply(product);
      }
    }
  }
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
  const Blocking blocks(k_, n_, panel);
  for (int64_t j = 0; j < n_; j += blocks.width) {
    for (int64_t p = 0; p < k_; p += blocks.depth) {
      const int64_t k = std::min(blocks.depth, k_ - p);
      context_.simd.multiply({call.m, std::min(blocks.width, n_ - j), k, call.a + p, tile_rows * call.a_row,
                              call.a_row, 1, panels_.at(operands, call.copy) + j * k_ + p * panel, k_ * panel,
                              panel, call.c + j, call.c_row, call.accumulate || p > 0,
                              p + k == k_ ? shifted(call.finish, j, j) : simd::Finish{}});
    }
  }
}

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context) {
  const auto* op = node.op.as<ops::MatMul>();
  if (op == nullptr) return {};
  const int64_t m = node.outputs[0].shape[0];
  const int64_t n = node.outputs[0].shape[1];
  const int64_t k = node.inputs[0].shape.count() / m;
  Workspace workspace;
  const Gemm gemm(context, workspace);
  return {{"gemm", workspace.bytes(), [=, op = *op](const Operands& operands) {
             const auto a =
                 op.transpose_a ? simd::Matrix{operands.in(0), 1, m} : simd::Matrix{operands.in(0), k, 1};
             const auto b =
                 op.transpose_b ? simd::Matrix{operands.in(1), 1, k} : simd::Matrix{operands.in(1), n, 1};
             gemm(operands, {m, n, k, a, b, operands.out(), n, finish_of(node, operands, operands.in(2))});
           }}};
}

}  // namespace plumb::cpu::tuned
