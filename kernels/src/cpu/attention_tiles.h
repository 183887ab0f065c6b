#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "attention_problem.h"
#include "cpu/attention.h"
#include "plumb/core/ops/attention.h"
#include "workspace.h"

// What attention's two passes share.

namespace plumb::cpu::tiled {

// A task copies a block of queries, and then each tile of keys and values, to dense scratch memory. It scores
// a strip of the block at a time, and only as far as that strip sees.
constexpr int64_t most_block_queries = 1056;
constexpr int64_t tile_keys = 256;
constexpr int64_t strip_queries = 48;

constexpr float hidden_score = -std::numeric_limits<float>::infinity();

struct Span {
  int64_t first, count;

  int64_t end() const { return first + count; }
  /// Its next `most` places from `place` on.
  Span piece(int64_t place, int64_t most) const { return {place, std::min(most, end() - place)}; }
};

/// The keys of a tile that a strip's queries attend to.
struct StripKeys {
  Span by_row(int64_t row) const { return {by_any.first, counts[row]}; }

  Span by_any;
  std::array<int64_t, strip_queries> counts{};
};

/// A matrix for each thread.
class ScratchMatrix {
 public:
  ScratchMatrix(Workspace& workspace, int64_t rows, int64_t columns, int threads)
      : row_(row_for(columns)), values_(workspace.add_per_thread(rows * row_, threads)) {}

  /// For each part of a sum instead.
  static ScratchMatrix for_parts(Workspace& workspace, int64_t rows, int64_t columns, int64_t parts) {
    return {row_for(columns), workspace.add(rows * row_for(columns), parts)};
  }

  StridedMatrix at(const Operands& operands, int64_t copy) const {
    return {values_.at(operands, copy), row_, 1};
  }

 private:
  ScratchMatrix(int64_t row, Scratch<float> values) : row_(row), values_(std::move(values)) {}

  /// An odd number of cache lines, so that rows do not compete for the same cache sets.
  static int64_t row_for(int64_t columns) { return (ceil_div(columns, 16) | 1) * 16; }

  int64_t row_;
  Scratch<float> values_;
};

/// to = from * factor, or to += that. The rows of `to` are contiguous.
inline void move_matrix(const StridedMatrix& from, int64_t rows, int64_t columns, const StridedMatrix& to,
                        float factor = 1, bool add = false) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* source = from[i];
    float* const target = to[i];
    const auto move_row = [&](int64_t step) {
      for (int64_t j = 0; j < columns; ++j) target[j] = source[j * step] * factor + (add ? target[j] : 0);
    };
    // Apart, so that it is vectorised.
    from.column == 1 ? move_row(1) : move_row(from.column);
  }
}

inline void scale_values(float* values, int64_t count, float factor) {
  if (factor == 1) return;
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

inline void scale_rows(const StridedMatrix& matrix, int64_t rows, int64_t columns, float factor) {
  for (int64_t i = 0; i < rows; ++i) scale_values(matrix[i], columns, factor);
}

inline void clear_rows(const StoredRows& to, int64_t rows) {
  const auto bytes = static_cast<int64_t>(size_of(to.dtype));
  for (int64_t i = 0; i < rows; ++i)
    std::memset(static_cast<std::byte*>(to.data) + to.from(i).start * bytes, 0, to.width * bytes);
}

/// What the tasks of a pass have in common.
struct Pass : AttentionProblem {
  Pass(const Node& node, std::shared_ptr<const TileMath> tile_math)
      : AttentionProblem(of(node)), inputs(node.inputs), outputs(node.outputs), math(std::move(tile_math)) {}

  /// As contiguous rows of floats: where they lie if they are such, and otherwise in `spare`.
  StridedMatrix read(const StoredRows& from, int64_t rows, const StridedMatrix& spare) const {
    if (from.dtype == DType::float32 && from.column == 1) return {from.at<float>(), from.row, 1};
    math->load(from, rows, spare);
    return spare;
  }

  std::vector<Value> inputs, outputs;
  std::shared_ptr<const TileMath> math;
};

/// One head of one run.
class Head {
 public:
  Head(const Pass& problem, const Operands& at, int64_t index)
      : problem_(problem),
        at_(at),
        index_(index),
        first_seen_(problem.first_seen(at.in<int64_t>(ops::Attention::past), index)),
        mask_start_(problem.start(problem.mask, index)) {}

  StoredRows input_rows(int index, const AttentionProblem::Strides& strides) const {
    return rows(at_.inputs[index], problem_.inputs[index], strides);
  }
  StoredRows output_rows(int index, const AttentionProblem::Strides& strides) const {
    return rows(at_.outputs[index], problem_.outputs[index], strides);
  }

  /// These two are for the bias and the statistics, which are float32 and have any strides.
  StridedMatrix input(int index, const AttentionProblem::Strides& strides) const {
    return matrix(at_.in(index), strides);
  }
  StridedMatrix output(int index, const AttentionProblem::Strides& strides) const {
    return matrix(at_.out(index), strides);
  }

  /// Those of the keys that a query sees, which may be none.
  Span seen_by(int64_t query, Span keys) const {
    return {keys.first, std::clamp<int64_t>(problem_.seen(first_seen_, query) - keys.first, 0, keys.count)};
  }

  /// The same without the last keys, if a mask hides those, as a causal or a padding mask does.
  Span attended_by(int64_t query, Span keys) const {
    keys = seen_by(query, keys);
    const uint8_t* mask = mask_of(query, keys);
    if (mask == nullptr || problem_.mask.column != 1) return keys;
    constexpr std::array<uint8_t, 8> hidden{};
    while (keys.count >= 8 && std::memcmp(mask + keys.count - 8, hidden.data(), 8) == 0) keys.count -= 8;
    while (keys.count > 0 && mask[keys.count - 1] == 0) --keys.count;
    return keys;
  }

  StripKeys attended_by(Span strip, Span keys) const {
    StripKeys found{.by_any = {keys.first, 0}};
    for (int64_t row = 0; row < strip.count; ++row) {
      found.counts[row] = attended_by(strip.first + row, keys).count;
      found.by_any.count = std::max(found.by_any.count, found.counts[row]);
    }
    return found;
  }

  /// The scale goes on the queries, which are fewer than the scores, unless a product would round them again.
  float query_scale() const { return problem_.math->rounds() ? 1 : problem_.scale; }
  float score_scale() const { return problem_.math->rounds() ? problem_.scale : 1; }

  /// From products to scores.
  void complete_scores(int64_t query, Span keys, float* scores) const {
    scale_values(scores, keys.count, score_scale());
    if (problem_.has_bias) {
      move_matrix(input(ops::Attention::bias, problem_.bias).from(query, keys.first), 1, keys.count,
                  {scores, 0, 1}, 1, /*add=*/true);
    }
    const uint8_t* mask = mask_of(query, keys);
    const AttentionProblem::Strides& strides = problem_.mask;
    if (mask == nullptr || (strides.column == 1 && std::memchr(mask, 0, keys.count) == nullptr)) return;
    const auto hide = [&](int64_t step) {
      for (int64_t j = 0; j < keys.count; ++j) scores[j] = mask[j * step] != 0 ? scores[j] : hidden_score;
    };
    strides.column == 1 ? hide(1) : hide(strides.column);
  }

  void drop(int64_t query, Span keys, float* values) const {
    const int64_t* key = at_.in<int64_t>(ops::Attention::dropout_key);
    if (key == nullptr) return;
    const auto first = static_cast<int64_t>(problem_.place(index_, query, keys.first));
    // The high word of the place is part of the key, so a run stops where that changes.
    for (int64_t place = first, end = first + keys.count; place < end; place = (place | 0xffffffff) + 1) {
      problem_.math->drop(values + (place - first), std::min(end, (place | 0xffffffff) + 1) - place,
                          static_cast<uint32_t>(key[0] + place),
                          static_cast<uint32_t>(key[problem_.dropout_key_stride] + (place >> 32)),
                          problem_.threshold, problem_.kept_scale);
    }
  }

 private:
  StoredRows rows(void* data, const Value& value, const AttentionProblem::Strides& strides) const {
    const int64_t width = value.shape[-1];
    return {data, value.dtype, problem_.start(strides, index_), strides.row, width > 1 ? strides.column : 1,
            width};
  }

  StridedMatrix matrix(float* data, const AttentionProblem::Strides& strides) const {
    return {data + problem_.start(strides, index_), strides.row, strides.column};
  }

  const uint8_t* mask_of(int64_t query, Span keys) const {
    const auto* mask = at_.in<const uint8_t>(ops::Attention::mask);
    const AttentionProblem::Strides& strides = problem_.mask;
    if (mask == nullptr) return nullptr;
    return mask + mask_start_ + query * strides.row + keys.first * strides.column;
  }

  const Pass& problem_;
  const Operands& at_;
  int64_t index_;
  int64_t first_seen_, mask_start_;
};

/// The size of even blocks of queries, of which there are `wanted` or more if the strips allow.
inline int64_t block_of_queries(int64_t queries, int64_t wanted) {
  const int64_t blocks = std::max(wanted, ceil_div(queries, most_block_queries));
  return std::min(queries, round_up(ceil_div(queries, blocks), strip_queries));
}

/// Going back, the blocks are as large as can be, since each after the first adds to the keys' gradients.
inline int64_t backward_block(const AttentionProblem& problem) {
  return block_of_queries(problem.queries, 1);
}

/// Into how many parts each of `tasks` should be cut to keep the threads busy.
inline int64_t parts_for(const ThreadPool& pool, int64_t tasks) {
  return pool.size() == 1 ? 1 : ceil_div(int64_t{pool.size()} * ThreadPool::tasks_per_thread, tasks);
}

Kernel forward(const Node& node, ThreadPool& pool, const std::shared_ptr<const TileMath>& math);
Kernel backward(const Node& node, ThreadPool& pool, const std::shared_ptr<const TileMath>& math);

}  // namespace plumb::cpu::tiled
