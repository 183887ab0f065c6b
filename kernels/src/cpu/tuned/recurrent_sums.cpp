#include "cpu/tuned/recurrent_sums.h"

#include "cpu/tuned/gemm_pairs.h"

namespace plumb::cpu::tuned {
namespace {

/// The rows of the sums that are made at a time.
constexpr int64_t most_sum_rows = 48 * simd::tile_rows;

}  // namespace

RecurrentSums::RecurrentSums(const Context& context, Workspace& workspace, const RecurrentSizes& size,
                             Cell cell, int64_t parts, int64_t chunk_rows)
    : context_(context.for_matrix(size.features + size.hidden, size.gates)),
      size_(size),
      is_lstm_(cell == Cell::lstm),
      factor_row_(odd_lines(size.features + 1 + size.hidden)),
      sum_rows_(size.features + (is_lstm_ ? 1 : 2) + size.hidden),
      sums_(context, workspace, sum_rows_, size.gates, parts),
      factors_(workspace.add_per_thread(chunk_rows * factor_row_, context.threads())),
      tiles_(context_.pairs != nullptr
                 ? pair_buffers(context, workspace)
                 : workspace.add_per_thread(chunk_rows * most_sum_rows, context.threads())) {}

void RecurrentSums::add(const Operands& operands, int thread, const Chunk& chunk) const {
  const simd::Rows factors = input_rows(operands, thread);
  gather_factors(chunk, factors);
  const int64_t first_rows = is_lstm_ ? sum_rows_ : size_.features + 1;
  add_term(operands, thread, chunk,
           {.sum_rows = {0, first_rows}, .factors = factors.data, .dgates = chunk.dgates.input});
  if (is_lstm_) return;
  add_term(operands, thread, chunk,
           {.sum_rows = {first_rows, sum_rows_},
            .factors = factors.data + size_.features,
            .dgates = chunk.dgates.recurrent});
}

void RecurrentSums::gather_factors(const Chunk& chunk, const simd::Rows& factors) const {
  if (chunk.rows == 0) return;
  for (int64_t row = 0; row < chunk.rows; ++row) factors.data[row * factors.stride + size_.features] = 1;
  // A row of the reserve ends with h.
  const simd::Rows h{chunk.kept + size_.kept_row - size_.hidden, size_.kept_row};
  context_.simd.load_rows(h, {factors.data + size_.features + 1, factors.stride}, chunk.rows, size_.hidden,
                          false);
}

void RecurrentSums::add_term(const Operands& operands, int thread, const Chunk& chunk,
                             const Term& term) const {
  const simd::Routines& simd = context_.simd;
  const GemmCall call{.m = term.sum_rows.size(),
                      .n = size_.gates,
                      .k = chunk.rows,
                      .a = {.data = term.factors, .row = 1, .column = factor_row_},
                      .b = {.data = term.dgates, .row = size_.gate_row, .column = 1},
                      .c = sums_.at(operands, chunk.part) + term.sum_rows.begin * size_.gates,
                      .c_row = size_.gates};
  if (context_.pairs != nullptr)
    return multiply_in_pairs(context_, call, tiles_.at(operands, thread), !chunk.starts_part);
  const int64_t height = even_block(call.m, most_sum_rows, simd::tile_rows);
  for (int64_t done = 0; done < call.m; done += height) {
    const int64_t rows = std::min(height, call.m - done);
    simd.multiply(
        {.m = rows,
         .n = call.n,
         .k = call.k,
         .a = pack_tiles(simd, submatrix(call.a, done, 0), rows, call.k, tiles_.at(operands, thread)),
         // Not packed, since each row of a panel is a whole line of the cache as it is.
         .b = panels_of(simd, call.b),
         .c = call.c + done * call.c_row,
         .c_row = call.c_row,
         .accumulate = !chunk.starts_part,
         .by_panels = true});
  }
}

void RecurrentSums::store(const Operands& operands) const {
  using enum ops::Recurrence::Input;
  const int64_t bias_row = size_.features;
  sums_.gather(operands, {0, bias_row}, operands.out(weight_ih));
  sums_.gather(operands, {bias_row, bias_row + 1}, operands.out(bias_ih));
  if (is_lstm_) {
    std::copy_n(operands.out(bias_ih), size_.gates, operands.out(bias_hh));
  } else {
    sums_.gather(operands, {bias_row + 1, bias_row + 2}, operands.out(bias_hh));
  }
  sums_.gather(operands, {sum_rows_ - size_.hidden, sum_rows_}, operands.out(weight_hh));
}

}  // namespace plumb::cpu::tuned
