#include "plumb/core/row_share.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "check.h"
#include "passes/row_mixing.h"
#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/loss.h"
#include "plumb/core/ops/noise.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/untraced.h"
#include "trace.h"

namespace plumb {
namespace {

/// Large enough to hide a network's latency, and small enough to start early in the backward pass.
constexpr size_t bucket_bytes = size_t{1} << 20;

/// (x) -> its sum over the ranks. It stands in for a StartSum and a FinishSum until gradients are taken.
struct SumOverRanks {
  static constexpr std::string_view name = "sum_over_ranks";
  static Types infer(const Types& in) { return in; }
  static void reference(Arrays& in, Arrays& out) { out = in; }
  static Tensors gradient(const Backward& backward) { return apply_op(SumOverRanks{}, backward.gradients); }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::float32}; }
};

Graph trace_with_another_row(const StepFunction& forward, const Graph& own) {
  Types inputs;
  for (const Value& input : own.inputs)
    inputs.push_back(input.present() ? TensorType{input.shape.with(0, input.shape[0] + 1), input.dtype}
                                     : TensorType{});
  Graph longer;
  try {
    untraced([&] { longer = prune(trace(forward, inputs, own.precision)); });
  } catch (const InputError& error) {
    refuse_to_share(fmt::format("it does not take {} rows ({}), so take their number from x.shape()[0]",
                                inputs[0].shape[0], error.what()));
  }
  return longer;
}

/// Adds a cross-entropy that divides by the weight of its labels. Its result becomes like a mean over the
/// rows: that of the batch is the sum over the ranks of `share` times it.
void add_mean_by_labels(Trace& trace, Node node, const Tensor& share) {
  ops::CrossEntropy summed = *node.op.as<ops::CrossEntropy>();
  summed.reduction = Reduction::sum;
  node.op = summed;
  const Value mean = std::exchange(node.outputs[0], trace.graph.add_value(node.outputs[0]));
  trace.graph.nodes.push_back(node);
  const Tensors own = trace.tensors_of(node.outputs);
  const Tensor own_weight = masked_fill(detach(own[ops::CrossEntropy::total_weight]), eq(share, 0), 0);
  const Tensor weight = apply_op(SumOverRanks{}, {own_weight})[0];
  const Tensor divisor = weight * share;
  // If no label counts, the loss is NaN and its gradient 0.
  std::ignore = own[0] * masked_fill(1 / divisor, eq(divisor, 0), 0) + 0.0 / weight;
  trace.graph.nodes.back().outputs[0] = mean;
}

}  // namespace

/// Puts a trace's nodes back one by one, changing those that see only part of the batch.
class RowShare::Rewrite {
 public:
  Rewrite(RowShare& share, Trace& trace, int64_t rows) : share_(share), trace_(trace), rows_(rows) {}

  Tensors run(const Tensors& parts) && {
    for (const Tensor& part : parts) wanted_.insert(trace_.value_of(part).id);
    for (const Value& input : trace_.graph.inputs) of_rows_.insert(input.id);
    for (Node& node : std::exchange(trace_.graph.nodes, {})) {
      const std::vector<Value> outputs = node.outputs;
      if (std::ranges::any_of(node.reads(),
                              [&](const Value& input) { return of_rows_.contains(input.id); })) {
        for (const Value& output : outputs) of_rows_.insert(output.id);
      }
      add(std::move(node));
      for (const Value& output : outputs) {
        if (wanted_.contains(output.id)) add_to_bucket(trace_.tensor_of(output));
      }
    }
    start_bucket();
    for (const Bucket& bucket : started_) finish(bucket);
    for (const auto& [running, part] : local_statistics_) assign(running, sum_of(part));

    Tensors sums;
    for (const Tensor& part : parts) sums.push_back(sum_of(part));
    return sums;
  }

 private:
  struct Bucket {
    Tensors parts{};
    size_t bytes = 0;
    Tensors in_flight{};
  };

  void add(Node node) {
    const bool shares_norms = share_.statistics_ == NormStatistics::shared;
    const bool reads_rows = !node.outputs.empty() && of_rows_.contains(node.outputs[0].id);
    const auto* norm = node.op.as<ops::BatchNorm>();
    const auto* norm_gradient = node.op.as<ops::BatchNormGrad>();
    if (norm != nullptr && norm->training && reads_rows)
      return shares_norms ? add_shared_norm(node, *norm) : add_local_norm(node);
    if (norm_gradient != nullptr && norm_gradient->training && shares_norms &&
        of_rows_.contains(node.inputs[1].id))
      return add_shared_norm_gradient(node);

    if (node.op.is<SumOverRanks>()) {
      sum_now(trace_.tensors_of(node.inputs));
      trace_.graph.nodes.back().outputs = node.outputs;
      return;
    }

    // A draw that has no rows is the same on every rank.
    if (!node.outputs.empty()) shift_draws(node, !share_.without_rows_.contains(node.outputs[0].id));
    trace_.graph.nodes.push_back(std::move(node));
  }

  /// The first axis may have several places for each row, as when a sequence is flattened.
  double values_per_row_and_channel(const Tensor& x) const {
    return static_cast<double>(x.shape().count()) / static_cast<double>(rows_ * x.shape()[1]);
  }

  void shift_draws(Node& node, bool has_rows) {
    const int64_t draws = has_rows ? 1 : 0;
    if (node.op.is<ops::Dropout>()) shift_key(node.inputs[1], node.outputs[0].shape, draws);
    if (node.op.is<ops::Noise>()) shift_key(node.inputs[0], node.outputs[0].shape, 2 * draws);
    if (node.op.is<ops::Attention, ops::AttentionGrad>() &&
        node.inputs[ops::Attention::dropout_key].present())
      shift_key(node.inputs[ops::Attention::dropout_key], ops::Attention::scores_of(node.input_types()),
                draws);
  }

  /// A mask's gradient has the key of the mask, and must be shifted alike.
  void shift_key(Value& key, const Shape& drawn, int64_t draws_per_value) {
    const auto [shifted, is_new] = shifted_keys_.try_emplace(key.id, key);
    if (is_new && draws_per_value > 0 && drawn.rank() > 0 && drawn[0] % rows_ == 0) {
      const Tensor& shift = share_.key_shift(drawn.count() / rows_ * draws_per_value);
      shifted->second = trace_.value_of(trace_.tensor_of(key) + shift);
    }
    key = shifted->second;
  }

  void add_shared_norm(const Node& node, const ops::BatchNorm& op) {
    const Tensors in = operands_of(node);
    // With no momentum it changes nothing, and nothing reads the normalised values.
    const Tensors own = apply_op(ops::BatchNorm{true, 0, op.eps}, in);
    const Tensor& weight = share_.weight_;
    // Two sums, since the mean square less the squared mean would cancel.
    const Tensor mean = sum_now({own[1] * weight})[0];
    const Tensor padded_variance = sum_now({(1 / square(own[2]) + square(own[1] - mean)) * weight})[0];

    const Tensor count = share_.batch_rows_ * values_per_row_and_channel(in[0]);
    const Tensor unbiased = relu(padded_variance - op.eps) * (count / (count - 1));
    assign(in[3], in[3] + (mean - in[3]) * op.momentum);
    assign(in[4], in[4] + (unbiased - in[4]) * op.momentum);
    apply_op(ops::BatchNorm{false, 0, 0}, {in[0], in[1], in[2], mean, padded_variance});
    trace_.graph.nodes.back().outputs = node.outputs;
  }

  void add_shared_norm_gradient(const Node& node) {
    Tensors in = operands_of(node);
    // The weights' gradients stay this rank's own, to be added up with all the others.
    apply_op(ops::BatchNormGrad{false}, in);
    std::copy_n(&node.outputs[1], 2, &trace_.graph.nodes.back().outputs[1]);

    const Tensor share_of_value = share_.row_weight_ / values_per_row_and_channel(in[0]);
    for (const Tensor& sum : sum_now(trace_.tensors_of({node.outputs[1], node.outputs[2]})))
      in.push_back(sum * share_of_value);
    apply_op(ops::BatchNormGrad{true}, in);
    trace_.graph.nodes.back().outputs[0] = node.outputs[0];
  }

  /// The running statistics are averaged, so that every rank keeps the same model.
  void add_local_norm(const Node& node) {
    trace_.graph.nodes.push_back(node);
    const Tensors in = operands_of(node);
    for (const Tensor& running : {in[3], in[4]}) {
      local_statistics_.emplace_back(running, running * share_.weight_);
      add_to_bucket(local_statistics_.back().second);
    }
  }

  /// State comes as the real tensor, which an op may write.
  Tensors operands_of(const Node& node) const {
    Tensors operands = trace_.tensors_of(node.inputs);
    for (const State& state : trace_.graph.states) {
      for (size_t input = 0; input < operands.size(); ++input) {
        if (node.inputs[input].id == state.value.id) operands[input] = state.tensor;
      }
    }
    return operands;
  }

  Tensors start(const Tensors& parts) const { return apply_op(ops::StartSum{share_.exchange_}, parts); }

  Tensors finish(const Tensors& parts, const Tensors& in_flight) const {
    Types types;
    for (const Tensor& part : parts) types.push_back(part.type());
    return apply_op(ops::FinishSum{share_.exchange_, types}, in_flight);
  }

  Tensors sum_now(const Tensors& parts) const { return finish(parts, start(parts)); }

  void add_to_bucket(const Tensor& part) {
    open_.parts.push_back(part);
    open_.bytes += part.type().bytes();
    if (open_.bytes >= bucket_bytes) start_bucket();
  }

  void start_bucket() {
    if (open_.parts.empty()) return;
    open_.in_flight = start(open_.parts);
    started_.push_back(std::exchange(open_, {}));
  }

  void finish(const Bucket& bucket) {
    const Tensors sums = finish(bucket.parts, bucket.in_flight);
    for (size_t index = 0; index < sums.size(); ++index)
      sums_[trace_.value_of(bucket.parts[index]).id] = sums[index];
  }

  const Tensor& sum_of(const Tensor& part) const {
    const auto sum = sums_.find(trace_.value_of(part).id);
    require(sum != sums_.end(), "ranks add up the results of ops, not a step's inputs or state");
    return sum->second;
  }

  RowShare& share_;
  Trace& trace_;
  int64_t rows_;
  // These four are by value id.
  std::set<int> wanted_;
  std::set<int> of_rows_;
  std::map<int, Value> shifted_keys_;
  std::map<int, Tensor> sums_;
  Bucket open_;
  std::vector<Bucket> started_;
  /// Each running statistic, and this rank's part of its new value.
  std::vector<std::pair<Tensor, Tensor>> local_statistics_;
};

RowShare::RowShare(std::shared_ptr<Exchange> exchange, NormStatistics statistics)
    : exchange_(std::move(exchange)), statistics_(statistics) {}

void RowShare::place(int64_t first, int64_t rows, int64_t batch_rows) {
  require(first >= 0 && rows >= 0 && batch_rows > 0 && first + rows <= batch_rows,
          "{} rows from row {} on are not within a batch of {}", rows, first, batch_rows);
  if (std::exchange(place_, {first, rows, batch_rows}) == std::array{first, rows, batch_rows}) return;
  const auto all = static_cast<double>(batch_rows);
  weight_.copy_from(Tensor::full({}, static_cast<double>(rows) / all));
  batch_rows_.copy_from(Tensor::full({}, all));
  row_weight_.copy_from(Tensor::full({}, rows > 0 ? 1 / all : 0));
  for (const auto& [draws_per_row, shift] : key_shifts_) write_shift(draws_per_row, shift);
}

const Tensor& RowShare::key_shift(int64_t draws_per_row) {
  const auto [shift, is_new] = key_shifts_.try_emplace(draws_per_row, Tensor::zeros({2}, DType::int64));
  if (is_new) write_shift(draws_per_row, shift->second);
  return shift->second;
}

void RowShare::write_shift(int64_t draws_per_row, const Tensor& shift) const {
  // A draw adds its offset to the key's low word. Straight to the storage, since a trace may be under way.
  const std::array<int64_t, 2> words{(place_[0] * draws_per_row) & 0xffffffff, 0};
  shift.storage()->memory().copy(shift.storage()->data(), words.data(), sizeof(words));
}

void RowShare::span_batch(const StepFunction& forward, const Tensor& loss) {
  require(Trace::current() != nullptr, "ranks combine their results inside a step");
  Trace& trace = *Trace::current();
  const int64_t rows = trace.graph.inputs.at(0).shape[0];
  without_rows_.clear();
  // A rank has one row only if that is the whole batch.
  if (rows == 1) return;
  Graph own = trace.graph;
  own.outputs = {trace.value_of(loss)};
  const RowMixing mixing = RowMixing::of(prune(own), trace_with_another_row(forward, own), rows);
  without_rows_ = mixing.without_rows;
  for (Node& node : std::exchange(trace.graph.nodes, {})) {
    if (!node.outputs.empty() && mixing.means_by_labels.contains(node.outputs[0].id)) {
      add_mean_by_labels(trace, std::move(node), weight_);
    } else {
      trace.graph.nodes.push_back(std::move(node));
    }
  }
  if (mixing.is_mean) return;

  const auto for_the_batch = [&](int id, const Tensor& value) {
    if (const auto constant = mixing.constants.find(id); constant != mixing.constants.end()) {
      const Tensor growth = batch_rows_ / static_cast<double>(rows);
      return constant->second > 0 ? value * growth : value / growth;
    }
    // This keeps out the rows of a rank that has no share.
    const Tensor part = mixing.totals.at(id) == 0 ? value * weight_ : where(weight_, value, 0);
    return apply_op(SumOverRanks{}, {part})[0];
  };
  for (const Node& node : std::exchange(trace.graph.nodes, {})) {
    trace.graph.nodes.push_back(node);
    if (node.outputs.empty()) continue;
    const Value& output = node.outputs[0];
    if (!mixing.totals.contains(output.id) && !mixing.constants.contains(output.id)) continue;
    const Value of_this_rank = trace.graph.add_value(output);
    trace.graph.nodes.back().outputs[0] = of_this_rank;
    for_the_batch(output.id, trace.tensor_of(of_this_rank));
    trace.graph.nodes.back().outputs[0] = output;
  }
}

Tensors RowShare::combine(const Tensors& parts, int64_t rows) {
  require(Trace::current() != nullptr, "ranks combine their results inside a step");
  return Rewrite(*this, *Trace::current(), rows).run(parts);
}

}  // namespace plumb
