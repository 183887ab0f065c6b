#include "cpu/tuned/packed_sequences.h"

namespace plumb::cpu::tuned {
namespace {

int64_t choose_bands(int64_t batch, int64_t threads) {
  // A step of more rows outgrows the cache.
  constexpr int64_t most_rows = 64;
  return std::min(round_up(ceil_div(batch, most_rows), threads), batch);
}

}  // namespace

PackedSequences::PackedSequences(const Context& context, Workspace& workspace, int64_t batch, int64_t time,
                                 bool reverse)
    : context_(context),
      batch_(batch),
      time_(time),
      reverse_(reverse),
      bands_(choose_bands(batch, context.threads())),
      sorted_(workspace.add<Sequence>(batch)),
      dealt_(workspace.add<Sequence>(widest_band(), bands_)),
      band_starts_(workspace.add<int64_t>(bands_ + 1)),
      places_(workspace.add<int64_t>(batch * time)) {}

int64_t PackedSequences::Band::alive(int64_t step) const {
  return std::partition_point(sequences.begin(), sequences.end(),
                              [&](const Sequence& one) { return one.length > step; }) -
         sequences.begin();
}

PackedSequences::Band PackedSequences::band(const Operands& operands, int64_t index) const {
  const int64_t* starts = band_starts_.at(operands);
  return {{dealt_.at(operands, index), static_cast<size_t>(ceil_div(batch_ - index, bands_))},
          {starts[index], starts[index + 1]}};
}

int64_t PackedSequences::arrange(const Operands& operands, const int64_t* lengths) const {
  Sequence* const sorted = sorted_.at(operands);
  for (int64_t row = 0; row < batch_; ++row) sorted[row] = {row, lengths != nullptr ? lengths[row] : time_};
  std::sort(sorted, sorted + batch_, [](const Sequence& a, const Sequence& b) {
    return a.length != b.length ? a.length > b.length : a.row < b.row;
  });

  int64_t* const places = places_.at(operands);
  int64_t packed = 0;
  for (int64_t index = 0, taken = 0; index < bands_; ++index) {
    Sequence* const dealt = dealt_.at(operands, index);
    const int64_t count = ceil_div(batch_ - index, bands_);
    // Taking turns evens out the lengths. Without those, a thread keeps the rows that other kernels give it.
    for (int64_t i = 0; i < count; ++i) dealt[i] = sorted[lengths != nullptr ? index + i * bands_ : taken++];
    band_starts_.at(operands)[index] = packed;
    for (int64_t step = 0; step < dealt[0].length; ++step) {
      for (const Sequence* one = dealt; one != dealt + count && one->length > step; ++one) {
        places[packed++] = one->row * time_ + (reverse_ ? one->length - 1 - step : step);
      }
    }
  }
  return band_starts_.at(operands)[bands_] = packed;
}

void PackedSequences::gather(const Operands& operands, const Padded& from, Range rows, const simd::Rows& to,
                             bool add) const {
  with_activation_type(from.dtype, [&]<class T> {
    context_.simd_for<T>().load_rows(
        {static_cast<T*>(from.data), from.width, places_.at(operands) + rows.begin}, to, rows.size(),
        from.width, add);
  });
}

void PackedSequences::scatter(const Operands& operands, const simd::Rows& from, Range rows,
                              const Padded& to) const {
  with_activation_type(to.dtype, [&]<class T> {
    context_.simd_for<T>().store_rows(
        from, {static_cast<T*>(to.data), to.width, places_.at(operands) + rows.begin}, rows.size(), to.width);
  });
}

void PackedSequences::clear_padding(const Band& band, const Padded& tensor) const {
  const size_t row_bytes = tensor.width * size_of(tensor.dtype);
  for (const Sequence& one : band.sequences) {
    std::fill_n(static_cast<std::byte*>(tensor.data) + (one.row * time_ + one.length) * row_bytes,
                (time_ - one.length) * row_bytes, std::byte{0});
  }
}

}  // namespace plumb::cpu::tuned
