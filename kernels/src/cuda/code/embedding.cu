#include "cuda/code/embedding.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

constexpr int chunk_ids = EmbeddingGradArguments::chunk_ids;
constexpr int strip_packs = EmbeddingGradArguments::strip_packs;
constexpr int word_leaders = EmbeddingGradArguments::word_leaders;
constexpr int chunk_threads = 512;

template <int width>
__device__ void look_up_values(const LookUpArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    const auto [position, feature] = args.features.divide(i);
    const int64_t id = args.ids[position];
    store(args.y, i,
          id >= 0 && id < args.vocabulary ? load<width>(args.weight, id * args.features.value() + feature)
                                          : each<width>([](int /*lane*/) { return NAN; }));
  });
}

/// The places in a chunk that hold the same id, as lists in rising order.
struct Chains {
  static constexpr int end = chunk_ids;

  /// -1 where there is no id that is in range.
  int64_t ids[chunk_ids];
  int next[chunk_ids];
  bool leads[chunk_ids];
};

/// The whole block must call it.
__device__ void link_equal_ids(const EmbeddingGradArguments& args, int64_t first, Chains& chains) {
  const auto place = static_cast<int>(threadIdx.x);
  if (place < chunk_ids) {
    const int64_t id = first + place < args.id_count ? args.ids[first + place] : -1;
    chains.ids[place] = id >= 0 && id < args.vocabulary ? id : -1;
  }
  __syncthreads();
  if (place < chunk_ids) {
    const int64_t id = chains.ids[place];
    int next = Chains::end;
    bool leads = id >= 0;
    for (int other = chunk_ids - 1; other >= 0; --other) {
      const bool same = chains.ids[other] == id;
      if (same && other > place) next = other;
      if (same && other < place) leads = false;
    }
    chains.next[place] = next;
    chains.leads[place] = leads;
  }
  __syncthreads();
}

/// Sums the rows of `dy` along a chain, with several loads under way at once.
template <int width>
__device__ Floats<width> sum_chain(const EmbeddingGradArguments& args, const Chains& chains, int place,
                                   int64_t origin) {
  constexpr int batch = 8;
  Floats<width> total{};
  while (place != Chains::end) {
    Fetched<width> rows[batch] = {};
#pragma unroll
    for (Fetched<width>& row : rows) {
      if (place == Chains::end) continue;
      row = fetch<width>(args.dy, origin + place * args.features.value());
      place = chains.next[place];
    }
#pragma unroll
    for (const Fetched<width>& row : rows) total += widen(args.dy, row);
  }
  return total;
}

template <int width>
__device__ void chunk_sums(const EmbeddingGradArguments& args) {
  __shared__ Chains chains;
  const int64_t chunk = blockIdx.x / args.strips;
  const int64_t strip = blockIdx.x % args.strips;
  link_equal_ids(args, chunk * chunk_ids, chains);

  const int64_t features = args.features.value();
  const int64_t feature = (strip * strip_packs + threadIdx.x % strip_packs) * width;
  if (feature >= features) return;
  const int64_t origin = chunk * chunk_ids * features + feature;
  for (auto place = static_cast<int>(threadIdx.x / strip_packs); place < chunk_ids;
       place += chunk_threads / strip_packs) {
    if (!chains.leads[place]) continue;
    pack_at<float, width>(args.partials, origin + place * features) =
        sum_chain<width>(args, chains, place, origin);
    if (feature == 0)
      args.leaders[chains.ids[place] * args.padded_chunks + chunk] = static_cast<uint8_t>(place + 1);
  }
}

template <int width>
__device__ void table_sums(const EmbeddingGradArguments& args) {
  const int64_t features = args.features.value();
  for_each_pack<width>(args.vocabulary * features, [&](int64_t i) {
    const auto [id, feature] = args.features.divide(i);
    LongSum<width> sum;
    for (int64_t chunk = 0; chunk < args.padded_chunks; chunk += word_leaders) {
      const uint64_t word =
          *reinterpret_cast<const uint64_t*>(args.leaders + id * args.padded_chunks + chunk);
      if (word == 0) continue;
      Floats<width> rows[word_leaders] = {};
#pragma unroll
      for (int k = 0; k < word_leaders; ++k) {
        const int place = static_cast<int>(word >> 8 * k & 0xff) - 1;
        if (place >= 0)
          rows[k] =
              pack_at<float, width>(args.partials, ((chunk + k) * chunk_ids + place) * features + feature);
      }
      Floats<width> part{};
#pragma unroll
      for (const auto& row : rows) part += row;
      sum += part;
    }
    store(args.dweight, i, sum.total);
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(look_up_rows, LookUpArguments, 256, look_up_values);
PLUMB_KERNEL_WIDTHS(sum_within_chunks, EmbeddingGradArguments, chunk_threads, chunk_sums);
PLUMB_KERNEL_WIDTHS(sum_across_chunks, EmbeddingGradArguments, 256, table_sums);

}  // namespace plumb::cuda
