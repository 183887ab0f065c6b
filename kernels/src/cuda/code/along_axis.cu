#include "cuda/code/along_axis.h"
#include "cuda/code/elements.cuh"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

/// Calls body(offset) for each of this thread's packs of its line.
template <int width, class Body>
__device__ void for_line(const LineTiling& lines, const RowLane<width>& share, const Body& body) {
  const int64_t start = lines.start(share.row(), lines.columns);
  share.for_columns([&](int64_t place) { body(start + place * lines.step()); });
}

template <int width>
__device__ void softmax_values(const SoftmaxArguments& args) {
  for_each_row<width>(args.lines, [&](const RowLane<width>& share) {
    // The maximum passes over a NaN, but the total does not.
    float shift = -INFINITY;
    for_line(args.lines, share, [&](int64_t i) {
      const Floats<width> x = load<width>(args.x, i);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) shift = fmaxf(shift, x[lane]);
    });
    shift = share.largest(shift);
    if (args.form == SoftmaxArguments::log_of_total && !std::isfinite(shift)) shift = 0;

    LongSum<1> own;
    for_line(args.lines, share, [&](int64_t i) {
      const Floats<width> x = load<width>(args.x, i);
      own += {sum_of(each<width>([&](int lane) { return expf(x[lane] - shift); }))};
    });
    const float total = share.sum(own.total[0]);

    const bool gives_shares = args.form == SoftmaxArguments::shares;
    const float norm = gives_shares ? 1 / total : logf(total);
    if (args.form == SoftmaxArguments::log_of_total) {
      if (share.leads()) store(args.y, share.row(), shift + norm);
      return;
    }
    for_line(args.lines, share, [&](int64_t i) {
      const Floats<width> x = load<width>(args.x, i);
      store(args.y, i, each<width>([&](int lane) {
              return gives_shares ? expf(x[lane] - shift) * norm : (x[lane] - shift) - norm;
            }));
    });
  });
}

template <int width>
__device__ void softmax_gradients(const SoftmaxGradArguments& args) {
  for_each_row<width>(args.lines, [&](const RowLane<width>& share) {
    LongSum<1> own;
    for_line(args.lines, share, [&](int64_t i) {
      const Floats<width> dy = load<width>(args.dy, i);
      if (args.logarithm) return own += {sum_of(dy)};
      const Floats<width> y = load<width>(args.y, i);
      own += {sum_of(each<width>([&](int lane) { return dy[lane] * y[lane]; }))};
    });
    const float total = share.sum(own.total[0]);
    for_line(args.lines, share, [&](int64_t i) {
      const Floats<width> dy = load<width>(args.dy, i);
      const Floats<width> y = load<width>(args.y, i);
      store(args.dx, i, each<width>([&](int lane) {
              return args.logarithm ? dy[lane] - expf(y[lane]) * total : y[lane] * (dy[lane] - total);
            }));
    });
  });
}

/// A value whose key is smaller is ranked earlier.
__device__ uint64_t key_of(const RankingArguments& args, int64_t index) {
  uint64_t rising = 0;
  if (holds_floats(args.x)) {
    const float value = load(args.x, index);
    if (std::isnan(value)) return args.nan_first ? 0 : UINT64_MAX;
    const auto bits = std::bit_cast<uint32_t>(value == 0 ? 0.0F : value);
    rising = bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  } else {
    rising = load_term<uint64_t>(args.x, index) ^ uint64_t { 1 } << 63;
  }
  return args.largest_first ? ~rising : rising;
}

struct Ranked {
  __device__ bool precedes(const Ranked& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }

  uint64_t key;
  int64_t place;
};

/// A thread takes one stretch of its line, and starts from the totals of the stretches before it.
template <class Total>
__device__ void scan_lines(const LineSumArguments& args) {
  __shared__ Total stretch_totals[tile_threads];
  const LineTiling& lines = args.lines;
  const unsigned lane = threadIdx.x % lines.lanes;
  const int64_t stretch = ceil_div(lines.columns, lines.lanes);
  for_each_row<1>(lines, [&](const RowLane<1>& share) {
    const int64_t start = lines.start(share.row(), lines.columns);
    const auto for_stretch = [&](const auto& body) {
      for (int64_t i = lane * stretch; share.is_inside() && i < (lane + 1) * stretch && i < lines.columns;
           ++i)
        body(start + (args.from_the_end ? lines.columns - 1 - i : i) * lines.step());
    };
    Total total = 0;
    if (lane + 1 < lines.lanes) for_stretch([&](int64_t i) { total += load_term<Total>(args.x, i); });
    stretch_totals[threadIdx.x] = total;
    __syncthreads();
    total = 0;
    for (unsigned before = threadIdx.x - lane; before < threadIdx.x; ++before)
      total += stretch_totals[before];
    __syncthreads();
    for_stretch([&](int64_t i) { store_total(args.y, i, total += load_term<Total>(args.x, i)); });
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(softmax_lines, SoftmaxArguments, tile_threads, softmax_values);
PLUMB_KERNEL_WIDTHS(softmax_grad_lines, SoftmaxGradArguments, tile_threads, softmax_gradients);

PLUMB_KERNEL(rank_lines, RankingArguments, tile_threads) {
  const LineTiling& lines = args.lines;
  const auto lesser = [](auto a, auto b) { return a < b ? a : b; };
  for_each_row<1>(lines, [&](const RowLane<1>& share) {
    const int64_t start = lines.start(share.row(), lines.columns);
    Ranked last{0, -1};
    for (int64_t rank = 0; rank < args.count; ++rank) {
      Ranked next{UINT64_MAX, INT64_MAX};
      share.for_columns([&](int64_t place) {
        const Ranked value{key_of(args, start + place * lines.step()), place};
        if (last.precedes(value) && value.precedes(next)) next = value;
      });
      last.key = share.reduce(next.key, lesser);
      last.place = share.reduce(next.key == last.key ? next.place : INT64_MAX, lesser);
      if (!share.leads()) continue;
      const int64_t to = lines.start(share.row(), args.count) + rank * lines.step();
      copy_value(args.values, to, args.x, start + last.place * lines.step());
      args.places[to] = last.place;
    }
  });
}

PLUMB_KERNEL(running_sums, LineSumArguments, tile_threads) {
  if (holds_floats(args.x)) {
    scan_lines<double>(args);
  } else {
    scan_lines<uint64_t>(args);
  }
}

PLUMB_KERNEL(integer_sums, LineSumArguments, tile_threads) {
  for_each_row<1>(args.lines, [&](const RowLane<1>& share) {
    uint64_t total = 0;
    for_line(args.lines, share, [&](int64_t i) { total += load_term<uint64_t>(args.x, i); });
    total = share.reduce(total, [](uint64_t a, uint64_t b) { return a + b; });
    if (share.leads()) store_total(args.y, share.row(), total);
  });
}

}  // namespace plumb::cuda
