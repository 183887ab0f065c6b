#include "cpu/tuned/gemm_pairs.h"

// The matrix is stored as panels of its whole depth, one after the other, so column j starts at j * depth.

namespace plumb::cpu::tuned {

PackedMatrix::PackedMatrix(const Context& context, Workspace& workspace, int64_t k, int64_t n, int64_t copies)
    : context_(context.for_matrix(k, n)),
      k_(k),
      depth_(context_.pairs != nullptr ? ceil_div(k, 2) : k),
      n_(n),
      copies_(copies),
      panels_(workspace.add(depth_ * round_up(n, context.simd.panel), copies)),
      paired_rows_(workspace.add_per_thread(
          context_.pairs != nullptr ? (few_rows + simd::tile_rows) * most_depth : 0, context.threads())) {}

void PackedMatrix::pack(const Operands& operands, const simd::Matrix& b, int64_t stride) const {
  // Threads take strips of whole panels.
  const int64_t width = round_up(std::max<int64_t>(grain_for(k_), 64), context_.simd.panel);
  const int64_t strips = ceil_div(n_, width);
  const auto pack_strip = [&](int64_t copy, Range columns) {
    simd::Matrix strip = submatrix(b, 0, columns.begin);
    strip.data += copy * stride;
    float* const panels = panels_.at(operands, copy) + columns.begin * depth_;
    context_.pairs != nullptr ? pair_panels(context_, strip, k_, columns.size(), panels)
                              : pack_panels(context_.simd, strip, k_, columns.size(), panels);
  };
  context_.pool.for_ranges(copies_ * strips, grain_for(k_ * std::min(n_, width)),
                           [&](int64_t begin, int64_t end) {
                             for (int64_t strip = begin; strip < end; ++strip)
                               pack_strip(strip / strips, block_from(strip % strips * width, width, n_));
                           });
}

void PackedMatrix::multiply(const Operands& operands, const Call& call) const {
  const int64_t panel = context_.simd.panel;
  // Few rows of A stay in cache themselves, and all of B streams past them.
  const bool by_panels = call.m <= few_rows;
  BlockOfB block = choose_block_of_b(depth_, n_, panel);
  if (by_panels) block.width = n_;
  const bool in_pairs = context_.pairs != nullptr;
  const int64_t height =
      in_pairs ? even_block(call.m, few_rows, simd::tile_rows) : std::max<int64_t>(call.m, 1);
  const auto tiles_for = [&](Range rows, Range depth) {
    const simd::Matrix a{.data = call.a, .row = call.a_row, .column = 1};
    if (!in_pairs) return tiles_of(submatrix(a, rows.begin, depth.begin));
    return pair_rows(context_, submatrix(a, rows.begin, 2 * depth.begin), rows.size(),
                     std::min(2 * depth.end, k_) - 2 * depth.begin, paired_rows_.at(operands, call.thread));
  };
  const auto multiply = in_pairs ? context_.pairs->multiply : context_.simd.multiply;
  // Each block's product fetches an equal share of what the caller needs next.
  const int64_t blocks = ceil_div(n_, block.width) * ceil_div(depth_, block.depth) * ceil_div(call.m, height);
  simd::Ahead ahead{call.ahead.data, call.ahead.count / std::max<int64_t>(blocks, 1)};
  for (int64_t j = 0; j < n_; j += block.width) {
    const float* panels = panels_.at(operands, call.copy) + j * depth_;
    for (int64_t p = 0; p < depth_; p += block.depth) {
      const Range depth = block_from(p, block.depth, depth_);
      for (int64_t i = 0; i < call.m; i += height, ahead.data += ahead.count) {
        const Range rows = block_from(i, height, call.m);
        const int64_t corner = i * call.c_row + j;
        multiply({.m = rows.size(),
                  .n = std::min(block.width, n_ - j),
                  .k = depth.size(),
                  .a = tiles_for(rows, depth),
                  .b = {.data = panels + p * panel, .panel = depth_ * panel, .step = panel},
                  .c = call.c + corner,
                  .c_row = call.c_row,
                  .accumulate = call.accumulate || p > 0,
                  .epilogue = depth.end == depth_ ? shifted(call.epilogue, corner, j) : simd::Epilogue{},
                  .ahead = ahead,
                  .by_panels = by_panels,
                  // After the last block comes the first again, in the next call.
                  .next_b = panels + depth.end % depth_ * panel});
      }
    }
  }
}

}  // namespace plumb::cpu::tuned
