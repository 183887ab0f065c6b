#include "gradient_sum.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "plumb/core/functions.h"

namespace plumb {

void GradientSum::add(const Tensor& part) { sum_ = sum_.defined() ? sum_ + part : part; }

Tensor GradientSum::total(const TensorType& whole) {
  const auto range_of = [](const Piece& piece) {
    return std::tuple(piece.slice.axis, piece.slice.begin, piece.slice.end);
  };
  std::ranges::stable_sort(slices_, {}, range_of);

  for (auto piece = slices_.begin(); piece != slices_.end();) {
    const int axis = piece->slice.axis;
    const auto pad = [&](Tensors& parts, int64_t size) {
      if (size > 0) parts.push_back(constant({whole.shape.with(axis, size), whole.dtype}, 0));
    };
    // Slices that overlap cannot be joined, so they go into separate rows, which are by where they end so
    // far.
    std::multimap<int64_t, Tensors> rows;
    while (piece != slices_.end() && piece->slice.axis == axis) {
      Piece same = *piece;
      for (++piece; piece != slices_.end() && range_of(*piece) == range_of(same); ++piece)
        same.values = same.values + piece->values;
      const auto after = rows.upper_bound(same.slice.begin);
      auto row = rows.extract(after == rows.begin() ? rows.emplace(0, Tensors()) : std::prev(after));
      pad(row.mapped(), same.slice.begin - row.key());
      row.mapped().push_back(same.values);
      row.key() = same.slice.end;
      rows.insert(std::move(row));
    }
    for (auto& [end, parts] : rows) {
      pad(parts, whole.shape[axis] - end);
      add(parts.size() == 1 ? parts[0] : concat(parts, axis));
    }
  }
  slices_.clear();
  return sum_;
}

}  // namespace plumb
