#include "cuda/code/movement.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

/// A smaller unit is held in the low bits.
using Unit = Pack<uint64_t, 2>;

__device__ Unit read_unit(void* from, int64_t index, int bytes) {
  if (bytes == 16) return static_cast<const Unit*>(from)[index];
  if (bytes == 8) return {static_cast<const uint64_t*>(from)[index]};
  if (bytes == 4) return {static_cast<const uint32_t*>(from)[index]};
  if (bytes == 2) return {static_cast<const uint16_t*>(from)[index]};
  return {static_cast<const uint8_t*>(from)[index]};
}

__device__ void write_unit(void* to, int64_t index, int bytes, const Unit& unit) {
  if (bytes == 16) {
    static_cast<Unit*>(to)[index] = unit;
  } else if (bytes == 8) {
    static_cast<uint64_t*>(to)[index] = unit[0];
  } else if (bytes == 4) {
    static_cast<uint32_t*>(to)[index] = static_cast<uint32_t>(unit[0]);
  } else if (bytes == 2) {
    static_cast<uint16_t*>(to)[index] = static_cast<uint16_t>(unit[0]);
  } else {
    static_cast<uint8_t*>(to)[index] = static_cast<uint8_t>(unit[0]);
  }
}

constexpr int transpose_threads = 256;

}  // namespace

PLUMB_KERNEL(fill_units, FillArguments, 256) {
  for_each_pack<1>(args.count,
                   [&](int64_t i) { write_unit(args.to, i, args.unit_bytes, {args.pattern, args.pattern}); });
}

PLUMB_KERNEL(copy_units, CopyArguments, 256) {
  for_each_pack<1>(args.count, [&](int64_t i) {
    write_unit(args.to, i, args.unit_bytes, read_unit(args.from, args.walk.offset(i), args.unit_bytes));
  });
}

PLUMB_KERNEL(transpose_tiles, TransposeArguments, transpose_threads) {
  constexpr int side = TransposeArguments::tile;
  constexpr int lines_at_once = transpose_threads / side;
  // The spare column spreads each of the tile's columns over all the banks.
  __shared__ uint64_t tile[side][side + 1];
  const Divisor::Result across = args.column_tiles.divide(blockIdx.x);
  const Divisor::Result down = args.row_tiles.divide(across.quotient);
  const int64_t matrix = down.quotient * args.rows * args.columns;
  const int64_t top = down.remainder * side;
  const int64_t left = across.remainder * side;
  const unsigned along = threadIdx.x % side;

#pragma unroll
  for (int first = 0; first < side; first += lines_at_once) {
    const unsigned line = first + threadIdx.x / side;
    if (top + line < args.rows && left + along < args.columns)
      tile[line][along] =
          read_unit(args.from, matrix + (top + line) * args.columns + left + along, args.unit_bytes)[0];
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < side; first += lines_at_once) {
    const unsigned line = first + threadIdx.x / side;
    if (left + line < args.columns && top + along < args.rows)
      write_unit(args.to, matrix + (left + line) * args.rows + top + along, args.unit_bytes,
                 {tile[along][line]});
  }
}

PLUMB_KERNEL(join_rows, JoinArguments, 256) {
  for_each_pack<1>(args.count, [&](int64_t i) {
    const auto [row, column] = args.columns.divide(i);
    int index = 0;
    while (column >= args.parts[index].end) ++index;
    const JoinArguments::Part& part = args.parts[index];
    const int64_t source = row * (part.end - part.begin) + column - part.begin;
    write_unit(args.to, row * args.stride + column, args.unit_bytes,
               read_unit(part.from, source, args.unit_bytes));
  });
}

}  // namespace plumb::cuda
