#include "cuda/code/elements.cuh"
#include "cuda/code/indexing.h"

namespace plumb::cuda {
namespace {

constexpr uint32_t infinity_bits = 0x7f800000;
/// Where a result has infinite terms, its total counts them: the positive ones in its low word.
constexpr uint64_t one_negative_infinity = uint64_t{1} << 32;

/// Calls body(offset of the term, offset of its result) for this thread's terms.
template <class Body>
__device__ void for_each_term(const ScatterArguments& args, const Body& body) {
  for_each_pack<1>(args.lines * args.terms.value(), [&](int64_t i) {
    const Divisor::Result column = args.inner.divide(i);
    const Divisor::Result term = args.terms.divide(column.quotient);
    const int64_t place = args.places[args.is_list ? term.remainder : i];
    if (place >= 0 && place < args.size.value())
      body(i, (term.quotient * args.size.value() + place) * args.inner.value() + column.remainder);
  });
}

template <class Total>
__device__ void store_scattered(const ScatterArguments& args, int64_t i, Total total) {
  store_total(args.y, i, args.x.data != nullptr ? load_term<Total>(args.x, i) + total : total);
}

template <class Total>
__device__ void search_terms(const ScatterArguments& args) {
  for_each_pack<1>(args.lines * args.size.value(), [&](int64_t i) {
    const Divisor::Result column = args.inner.divide(i);
    const Divisor::Result place = args.size.divide(column.quotient);
    Total total = 0;
    for (int64_t term = 0; term < args.terms.value(); ++term) {
      const int64_t from =
          (place.quotient * args.terms.value() + term) * args.inner.value() + column.remainder;
      if (args.places[args.is_list ? term : from] == place.remainder)
        total += load_term<Total>(args.source, from);
    }
    store_scattered(args, i, total);
  });
}

/// The power of two that makes integers of a result's terms.
__device__ int fixed_point(const ScatterArguments& args, uint32_t peak) {
  return args.term_bits - (static_cast<int>(peak >> 23) - 126);
}

__device__ uint64_t as_fixed(const ScatterArguments& args, float term, uint32_t peak) {
  if (peak >= infinity_bits) return term == INFINITY ? 1 : term == -INFINITY ? one_negative_infinity : 0;
  return static_cast<uint64_t>(llrint(ldexp(static_cast<double>(term), fixed_point(args, peak))));
}

__device__ double from_fixed(const ScatterArguments& args, uint64_t total, uint32_t peak) {
  if (peak < infinity_bits)
    return ldexp(static_cast<double>(static_cast<int64_t>(total)), -fixed_point(args, peak));
  const bool rises = total % one_negative_infinity != 0;
  const bool falls = total >= one_negative_infinity;
  return peak > infinity_bits || (rises && falls) ? NAN : rises ? INFINITY : -INFINITY;
}

}  // namespace

PLUMB_KERNEL(pick_values, PickArguments, 256) {
  for_each_pack<1>(args.count, [&](int64_t i) {
    const int64_t place = args.places != nullptr ? args.places[args.to_place.offset(i)] : 0;
    if (place >= 0 && place < args.size) {
      copy_value(args.y, i, args.x, args.across.offset(i) + place * args.stride);
    } else if (holds_floats(args.y)) {
      store(args.y, i, NAN);
    } else {
      store_bits(args.y, i, 0);
    }
  });
}

PLUMB_KERNEL(copy_slices, SliceCopyArguments, 256) {
  constexpr int64_t part_values = SliceCopyArguments::part_values;
  for (int64_t task = blockIdx.x; task < args.count * args.parts.value(); task += gridDim.x) {
    const auto [slice, part] = args.parts.divide(task);
    const int64_t place = args.places[slice * args.place_stride];
    int repeats = 0;
    for (int64_t later = slice + 1 + threadIdx.x; later < args.count; later += blockDim.x)
      repeats |= args.places[later * args.place_stride] == place;
    if (block_sum(repeats) > 0 || place < 0 || place >= args.size) continue;
    for (int64_t i = part * part_values + threadIdx.x; i < (part + 1) * part_values && i < args.slice_values;
         i += blockDim.x) {
      store_bits(args.state, place * args.state_stride + args.in_state.offset(i),
                 load_bits(args.source, slice * args.source_stride + args.in_source.offset(i)));
    }
  }
}

PLUMB_KERNEL(scatter_by_search, ScatterArguments, 256) {
  if (holds_floats(args.y)) {
    search_terms<double>(args);
  } else {
    search_terms<uint64_t>(args);
  }
}

PLUMB_KERNEL(find_scatter_peaks, ScatterArguments, 256) {
  for_each_term(args, [&](int64_t from, int64_t to) {
    atomicMax(args.peaks + to, std::bit_cast<uint32_t>(load(args.source, from)) & 0x7fffffffU);
  });
}

PLUMB_KERNEL(add_scatter_terms, ScatterArguments, 256) {
  for_each_term(args, [&](int64_t from, int64_t to) {
    const unsigned long long term = holds_floats(args.y)
                                        ? as_fixed(args, load(args.source, from), args.peaks[to])
                                        : load_term<uint64_t>(args.source, from);
    atomicAdd(args.totals + to, term);
  });
}

PLUMB_KERNEL(store_scatter_totals, ScatterArguments, 256) {
  for_each_pack<1>(args.lines * args.size.value(), [&](int64_t i) {
    if (holds_floats(args.y)) {
      store_scattered(args, i, from_fixed(args, args.totals[i], args.peaks[i]));
    } else {
      store_scattered<uint64_t>(args, i, args.totals[i]);
    }
  });
}

}  // namespace plumb::cuda
