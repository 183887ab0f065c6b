#include "cpu/tuned/gemm.h"
#include "cpu/tuned/gemm_blocks.h"
#include "cpu/tuned/product.h"

// The matrix is stored as panels of its whole depth, one after the other, so column j starts at j * k.

namespace plumb::cpu::tuned {

PackedMatrix::PackedMatrix(const Context& context, Workspace& workspace, int64_t k, int64_t n, int64_t copies)
    : context_(context),
      k_(k),
      n_(n),
      copies_(copies),
      panels_(workspace.add(k * round_up(n, context.simd.panel), copies)) {}

void PackedMatrix::pack(const Operands& operands, const simd::Matrix& b, int64_t stride) const {
  // Threads take strips of whole panels.
  const int64_t width = round_up(std::max<int64_t>(grain_for(k_), 64), context_.simd.panel);
  const int64_t strips = ceil_div(n_, width);
  const auto pack_strip = [&](int64_t copy, Range columns) {
    simd::Matrix strip = submatrix(b, 0, columns.begin);
    strip.data += copy * stride;
    pack_panels(context_.simd, strip, k_, columns.size(), panels_.at(operands, copy) + columns.begin * k_);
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
  BlockOfB block = choose_block_of_b(k_, n_, panel);
  if (by_panels) block.width = n_;
  // Each block's product fetches an equal share of what the caller needs next.
  simd::Ahead ahead{call.ahead.data,
                    call.ahead.count / (ceil_div(n_, block.width) * ceil_div(k_, block.depth))};
  for (int64_t j = 0; j < n_; j += block.width) {
    const float* panels = panels_.at(operands, call.copy) + j * k_;
    for (int64_t p = 0; p < k_; p += block.depth, ahead.data += ahead.count) {
      const Range depth = block_from(p, block.depth, k_);
      context_.simd.multiply({.m = call.m,
                              .n = std::min(block.width, n_ - j),
                              .k = depth.size(),
                              .a = tiles_of({.data = call.a + p, .row = call.a_row, .column = 1}),
                              .b = {.data = panels + p * panel, .panel = k_ * panel, .step = panel},
                              .c = call.c + j,
                              .c_row = call.c_row,
                              .accumulate = call.accumulate || p > 0,
                              .epilogue = depth.end == k_ ? shifted(call.epilogue, j, j) : simd::Epilogue{},
                              .ahead = ahead,
                              .by_panels = by_panels,
                              // After the last block comes the first again, in the next call.
                              .next_b = panels + depth.end % k_ * panel});
    }
  }
}

}  // namespace plumb::cpu::tuned
