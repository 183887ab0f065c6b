#include "plumb/core/attention.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "indexing.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/precision.h"

namespace plumb {
namespace ops {
namespace {

int64_t heads_of(const Shape& shape) { return shape.rank() > 2 ? shape[-3] : 1; }

bool fits_within(const Shape& part, const Shape& whole) {
  bool fits = part.rank() <= whole.rank();
  for (int axis = -part.rank(); fits && axis < 0; ++axis) fits = part[axis] == 1 || part[axis] == whole[axis];
  return fits;
}

/// One query of the reference.
class QueryRow {
 public:
  QueryRow(const Attention& op, const Arrays& in, const Shape::Index& index)
      : op_(op),
        in_(in),
        scores_(in[Attention::query].shape.with(-1, in[Attention::key].shape[-2])),
        index_(index),
        shared_index_(index) {
    if (scores_.rank() > 2)
      shared_index_[scores_.rank() - 3] /= heads_of(scores_) / heads_of(in[Attention::key].shape);
  }

  /// Where its row starts in an array that has one for each query, or that broadcasts to the scores.
  int64_t own(const Array& array) const { return offset_of(index_, array.strides_within(scores_)); }
  /// Where the row of key `j` starts in an array that has one for each key.
  int64_t shared(const Array& array, int64_t j) const {
    Shape::Index index = shared_index_;
    index[scores_.rank() - 2] = j;
    return offset_of(index, array.strides);
  }

  std::span<double> terms_in(Array& statistics) const {
    const int64_t terms = in_[Attention::bias].present() ? 2 : 1;
    return std::span(statistics.values).subspan(place(0) / scores_[-1] * terms, terms);
  }

  /// Of a row of its own and the row of key `j`.
  double dot(const Array& of_queries, const Array& of_keys, int64_t j) const {
    const double* row = &of_queries.values[own(of_queries)];
    return std::inner_product(row, row + of_keys.shape[-1], &of_keys.values[shared(of_keys, j)], 0.0);
  }

  /// Up to the last key that it may read, with minus infinity for those that the mask hides.
  std::vector<double> scores() const {
    const Array& past = in_[Attention::past];
    const double before = past.present() ? past.values[past.values.size() > 1 ? index_[0] : 0] : 0;
    const int64_t position = static_cast<int64_t>(before) + index_[scores_.rank() - 2];
    std::vector<double> scores(op_.causal ? std::clamp<int64_t>(position + 1, 0, scores_[-1]) : scores_[-1]);
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      scores[j] = op_.scale * dot(in_[Attention::query], in_[Attention::key], j);
      if (in_[Attention::bias].present()) scores[j] += at(in_[Attention::bias], j);
      if (in_[Attention::mask].present() && at(in_[Attention::mask], j) == 0) scores[j] = -HUGE_VAL;
    }
    return scores;
  }

  /// What dropout multiplies the weight of key `j` by.
  double kept(int64_t j) const {
    const Array& key = in_[Attention::dropout_key];
    if (!key.present()) return 1;
    const Dropout dropout{op_.dropout};
    const uint32_t bits =
        Dropout::bits(static_cast<int64_t>(key.values[0]), static_cast<int64_t>(key.values[1]), place(j));
    return bits >= dropout.threshold() ? dropout.scale() : 0;
  }

 private:
  int64_t place(int64_t j) const { return offset_of(index_, scores_.row_major_strides()) + j; }
  double at(const Array& array, int64_t j) const {
    return array.values[own(array) + j * array.strides_within(scores_)[scores_.rank() - 1]];
  }

  const Attention& op_;
  const Arrays& in_;
  Shape scores_;
  Shape::Index index_, shared_index_;
};

void add_scaled_row(const Array& from, int64_t start, double factor, Array& to, int64_t to_start) {
  const int64_t width = to.shape[-1];
  for (int64_t c = 0; c < width; ++c) to.values[to_start + c] += factor * from.values[start + c];
}

/// Of products over the scores whose other sides add up to `widths`. A causal node is counted whole, as is
/// usual.
double flops_over_scores(const Types& in, int64_t widths) {
  return 2.0 * static_cast<double>(Attention::scores_of(in).count()) * static_cast<double>(widths);
}

}  // namespace

Types Attention::infer(const Types& in) const {
  const auto is_like_query = [&](Input input) {
    return widened(in.at(input)).dtype == widened(in[query]).dtype;
  };
  require_floating(in.at(query), "the query");
  require(is_like_query(key) && is_like_query(value), "the query, key and value must have one type");
  const Shape& q = in[query].shape;
  const Shape& k = in[key].shape;
  const Shape& v = in[value].shape;
  require(q.rank() >= 2 && k.rank() == q.rank() && v.rank() == q.rank(),
          "they must have one rank, of 2 or more");
  require(q[-1] == k[-1], "the widths of the query and key, {} and {}, differ", q[-1], k[-1]);
  require(k[-2] == v[-2], "there are {} keys and {} values", k[-2], v[-2]);
  require(k.with(-1, 1) == v.with(-1, 1) && heads_of(q) % heads_of(k) == 0 &&
              std::equal(q.begin(), q.begin() + std::max(q.rank() - 3, 0), k.begin()),
          "their leading axes differ");

  const Shape scores = scores_of(in);
  require(!in.at(mask).present() || in[mask].dtype == DType::boolean, "the mask must be boolean");
  require(!in.at(bias).present() || is_like_query(bias), "the bias must have the type of the query");
  for (const Input input : {mask, bias}) {
    require(fits_within(in[input].shape, scores), "the {}, {}, does not broadcast to the scores, {}",
            input == mask ? "mask" : "bias", in[input].shape.text(), scores.text());
  }
  if (in.at(past).present()) {
    const Shape& counts = in[past].shape;
    require(in[past].dtype == DType::int64 &&
                (counts.count() == 1 || (q.rank() > 2 && counts[0] == q[0] && counts.count() == q[0])),
            "`past` must be int64, with one value or one for each row of the batch");
    require(causal, "`past` needs causal attention");
    require(q[-2] <= k[-2], "with `past`, the {} keys must include those of the {} queries", k[-2], q[-2]);
  }
  require(dropout >= 0 && dropout <= 1, "the dropout rate must be from 0 to 1");
  require_type(in.at(dropout_key), dropout > 0 ? TensorType{{2}, DType::int64} : TensorType{},
               "dropout's key");
  const int64_t terms = in[bias].present() ? 2 : 1;
  return {{q.with(-1, v[-1]), in[query].dtype}, widened({{q.count() / q[-1] * terms}, in[query].dtype})};
}

void Attention::reference(Arrays& in, Arrays& out) const {
  for_each_index(in[query].shape.with(-1, 1), [&](const Shape::Index& index) {
    const QueryRow row(*this, in, index);
    const std::vector<double> scores = row.scores();
    if (std::ranges::all_of(scores, [](double score) { return score == -HUGE_VAL; })) return;
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (const double score : scores) total += std::exp(score - largest);
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      add_scaled_row(in[value], row.shared(in[value], j), std::exp(scores[j] - largest) / total * row.kept(j),
                     out[0], row.own(out[0]));
    }
    row.terms_in(out[1]).front() = largest;
    row.terms_in(out[1]).back() += std::log(total);
  });
}

Tensors Attention::gradient(const Backward& backward) const {
  Tensors operands = backward.inputs;
  operands.insert(operands.end(), {backward.outputs[0], backward.outputs[1], backward.gradients[0]});
  Tensors parts = apply_op(AttentionGrad{*this, /*of_bias=*/false}, operands);
  if (const Tensor& added = operands[bias]; added.defined()) {
    parts.resize(bias + 1);
    // A softmax does not notice what is added to a whole row.
    parts[bias] = added.shape().rank() > 0 && added.shape()[-1] > 1
                      ? apply_op(AttentionGrad{*this, /*of_bias=*/true}, operands)[0]
                      : constant(widened(added.type()), 0);
  }
  return parts;
}

double Attention::flops(const Types& in, const Types& /*out*/) const {
  return flops_over_scores(in, in[key].shape[-1] + in[value].shape[-1]);
}

std::string Attention::attributes() const {
  return fmt::format("scale {}{}{}", scale, causal ? ", causal" : "",
                     dropout > 0 ? fmt::format(", dropout {}", dropout) : "");
}

InputRule Attention::input(int index, const Types& in) {
  if (index == past) return InputRule::indices(in[key].shape[-2] - in[query].shape[-2] + 1, "past length");
  if (index == dropout_key) return InputRule::counter();
  // Wide enough that some keys weigh far more than others.
  if (index == query) return {InputRule::activation, -4, 4};
  // A cast would copy all of a cache for each token.
  const bool is_cache = (index == key || index == value) && in[past].present();
  return {index == mask || index == bias || is_cache ? InputRule::as_stored : InputRule::activation};
}

bool Attention::runs_along(int input, int axis, const Types& in) const {
  if (input == past || input == dropout_key) return false;
  const int from_end = in[input].shape.rank() - axis;
  return from_end == 1 || (from_end == 2 && (causal || input == key || input == value));
}

Types AttentionGrad::infer(const Types& in) const {
  const Types results = forward.infer(in);
  require_type(in.at(y), results[0], "the result");
  require_type(in.at(statistics), results[1], "the statistics");
  require_type(in.at(dy), results[0], "the result's gradient");
  if (!of_bias) return {in.begin(), in.begin() + Attention::mask};
  const TensorType& bias = in[Attention::bias];
  require(bias.shape.rank() > 0 && bias.shape[-1] > 1, "the bias must vary along the keys");
  return {widened(bias)};
}

void AttentionGrad::reference(Arrays& in, Arrays& out) const {
  const Array& query = in[Attention::query];
  const Array& key = in[Attention::key];
  for_each_index(query.shape.with(-1, 1), [&](const Shape::Index& index) {
    const QueryRow row(forward, in, index);
    const std::vector<double> scores = row.scores();
    const std::span<double> terms = row.terms_in(in[statistics]);
    const double rest = terms.size() > 1 ? terms[1] : 0;
    const int64_t own = row.own(in[y]);
    // The mean of the weights' gradients, under the weights.
    double mean = 0;
    for (int64_t c = 0; c < in[y].shape[-1]; ++c) mean += in[y].values[own + c] * in[dy].values[own + c];
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      const double weight = std::exp(scores[j] - terms[0] - rest);
      const double dscore = weight * (row.dot(in[dy], in[Attention::value], j) * row.kept(j) - mean);
      if (of_bias) {
        out[0].values[row.own(out[0]) + j] += dscore;
        continue;
      }
      add_scaled_row(key, row.shared(key, j), dscore * forward.scale, out[0], row.own(query));
      add_scaled_row(query, row.own(query), dscore * forward.scale, out[1], row.shared(key, j));
      add_scaled_row(in[dy], own, weight * row.kept(j), out[2], row.shared(out[2], j));
    }
  });
}

double AttentionGrad::flops(const Types& in, const Types& out) const {
  return of_bias ? forward.flops(in, out) : 2 * forward.flops(in, out);
}

std::string AttentionGrad::attributes() const {
  return forward.attributes() + (of_bias ? ", of the bias" : "");
}

InputRule AttentionGrad::input(int index, const Types& in) {
  if (index < y) return Attention::input(index, in);
  if (index != statistics) return {InputRule::activation};
  // So that a row's weights add up to about 1.
  const double term = std::log(in[Attention::key].shape[-2]) / (in[Attention::bias].present() ? 2 : 1);
  return {InputRule::float32, term, term + 1};
}

}  // namespace ops

namespace {

/// Its leading axes, and then 1 and 1.
Shape stack_of(const Shape& shape) { return shape.rank() > 2 ? shape.with(-1, 1).with(-2, 1) : Shape{1, 1}; }

Tensor broadcast_stack(const Tensor& x, const Shape& stack) {
  const Shape shape = stack.with(-2, x.shape()[-2]).with(-1, x.shape()[-1]);
  return shape == x.shape() ? x : broadcast_to(x, shape);
}

/// The leading axes of the query, and those of the key and value, once all operands are broadcast.
std::pair<Shape, Shape> stacks_of(const Shape& query, const Shape& key, const Shape& value,
                                  const AttentionOptions& options) {
  const Shape shared = broadcast_shapes(stack_of(key), stack_of(value));
  const int64_t heads = ops::heads_of(shared);
  // With three axes the first may be the batch, whose sizes must not differ unnoticed.
  const bool is_grouped = query.rank() > 3 && query[-3] % heads == 0 && heads > 1;
  Shape all = broadcast_shapes(stack_of(query), is_grouped ? shared.with(-3, 1) : shared);
  for (const Tensor& other : {options.mask, options.bias})
    all = broadcast_shapes(all, stack_of(other.shape()));
  return {all, all.rank() > 2 ? all.with(-3, heads) : all};
}

}  // namespace

Tensor scaled_dot_product_attention(const TensorArg& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const auto call = [&] {
    return fmt::format("scaled_dot_product_attention({}, {}, {})", query.type().text(), key.type().text(),
                       value.type().text());
  };
  require(std::min({query.shape().rank(), key.shape().rank(), value.shape().rank()}) >= 2,
          "{}: each needs two axes or more", call());
  require(!is_floating(options.mask.dtype()),
          "{}: the mask is {}, and must be boolean. Pass `.mask = mask > 0` for ones and zeros, or `.bias = "
          "mask` "
          "to add it to the scores",
          call(), options.mask.type().text());
  require(options.dropout <= 0 || options.generator.defined(), "{}: dropout needs a generator", call());
  std::pair<Shape, Shape> stacks;
  try {
    stacks = stacks_of(query.shape(), key.shape(), value.shape(), options);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}: their leading axes, and those of a mask or bias, must broadcast, unless the "
                    "key's heads divide the query's: {}",
                    call(), error.what()));
  }

  const ops::Attention op{options.scale.value_or(1 / std::sqrt(query.shape()[-1])),
                          options.is_causal || options.past.defined(), options.dropout};
  const bool has_integer_mask = options.mask.defined() && options.mask.dtype() != DType::boolean;
  return apply_op(op, {broadcast_stack(query, stacks.first), broadcast_stack(key, stacks.second),
                       broadcast_stack(value, stacks.second),
                       has_integer_mask ? options.mask > 0 : options.mask, options.bias, options.past,
                       options.dropout > 0 ? apply_op(ops::DrawKey{}, {options.generator})[0] : Tensor()})[0];
}

}  // namespace plumb
