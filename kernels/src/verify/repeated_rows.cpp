#include "verify/repeated_rows.h"

#include <algorithm>
#include <future>

#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/random.h"
#include "plumb/core/reference.h"

namespace plumb::verify {
namespace {

constexpr int64_t distinct_rows = 3;
/// The reference takes a few hundredths of a second over these.
constexpr double flops_worth_repeating = 1e7;

/// How an op treats the rows of a batch, which run along axis 0.
struct RowWise {
  /// For a batch of one.
  Op op;
  /// Those that have rows, input 0 among them.
  std::vector<size_t> inputs;
  /// Those that have rows. The others are sums over the rows.
  std::vector<size_t> outputs;

  bool has_rows(size_t output) const { return std::ranges::count(outputs, output) > 0; }
};

template <class Convolution>
Op for_one_image(Convolution op) {
  op.geometry.batch = 1;
  return op;
}

std::optional<RowWise> row_wise(const Node& node) {
  using enum ops::Recurrence::Input;
  const Op& op = node.op;
  if (op.is<ops::Recurrent>()) return RowWise{op, {x, initial_h, initial_c, lengths}, {0, 1, 2, 3}};
  if (op.is<ops::RecurrentGrad>())
    return RowWise{op,
                   {x, initial_h, initial_c, lengths, reserve, d_sequence, d_last, d_last_c},
                   {x, initial_h, initial_c}};
  if (const auto* conv = op.as<ops::Conv2d>()) return RowWise{for_one_image(*conv), {0}, {0}};
  if (const auto* conv = op.as<ops::Conv2dGradInput>()) return RowWise{for_one_image(*conv), {0}, {0}};
  const auto* matmul = op.as<ops::MatMul>();
  if (matmul != nullptr && !matmul->transpose_a) return RowWise{op, {0}, {0}};

  // A bias or an epilogue comes once, after the sum over the rows.
  if (node.reads().size() != 2 || !node.epilogue.empty()) return std::nullopt;
  if (const auto* conv = op.as<ops::Conv2dGradWeight>()) return RowWise{for_one_image(*conv), {0, 1}, {}};
  if (matmul != nullptr && !matmul->transpose_b) return RowWise{op, {0, 1}, {}};
  return std::nullopt;
}

int64_t source_of(int64_t row) {
  return row < distinct_rows ? row : static_cast<int64_t>(random_at(0, row) % distinct_rows);
}

std::span<std::byte> row_of(const Tensor& tensor, int64_t row) {
  const size_t bytes = tensor.type().bytes() / tensor.shape()[0];
  return {static_cast<std::byte*>(tensor.storage()->data()) + row * bytes, bytes};
}

/// Copies row `source` over the rows that repeat it, and returns it as a batch of one.
Tensor spread_row(const Tensor& batch, int64_t source) {
  Tensor single = Tensor::empty({batch.shape().with(0, 1), batch.dtype()});
  std::ranges::copy(row_of(batch, source), row_of(single, 0).begin());
  for (int64_t row = distinct_rows; row < batch.shape()[0]; ++row) {
    if (source_of(row) == source) std::ranges::copy(row_of(single, 0), row_of(batch, row).begin());
  }
  return single;
}

/// Spreads one row over the inputs, and returns the node for that row alone.
NodeInputs spread_inputs(const NodeInputs& batch, const RowWise& rows, int64_t source) {
  NodeInputs single = batch;
  Node& node = single.node;
  node.op = rows.op;
  const auto narrow = [&](Tensor& tensor, Value& value) {
    if (!tensor.defined()) return;
    tensor = spread_row(tensor, source);
    value.shape = tensor.shape();
  };
  for (const size_t index : rows.inputs) narrow(single.inputs[index], node.inputs[index]);
  for (size_t index = node.own_inputs(); index < node.inputs.size(); ++index)
    narrow(single.inputs[index], node.inputs[index]);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    Value& output = node.outputs[index];
    if (rows.has_rows(index)) {
      output.shape = output.shape.with(0, 1);
    } else {
      output.dtype = DType::float64;
    }
  }
  return single;
}

void gather_output(const std::vector<NodeRun>& singles, size_t index, const Tensor& output) {
  for (int64_t row = 0; row < output.shape()[0]; ++row)
    std::ranges::copy(row_of(singles[source_of(row)].outputs[index], 0), row_of(output, row).begin());
}

void sum_output(const std::vector<NodeRun>& singles, size_t index, int64_t rows, const Tensor& output) {
  std::array<double, distinct_rows> copies{};
  for (int64_t row = 0; row < rows; ++row) ++copies[source_of(row)];
  Array sum(output.shape());
  for (size_t source = 0; source < singles.size(); ++source) {
    const std::span<double> term = singles[source].outputs[index].data<double>();
    for (size_t i = 0; i < term.size(); ++i) sum.values[i] += copies[source] * term[i];
  }
  from_array(sum, output.dtype(), output.storage()->data());
}

}  // namespace

NodeRun run_on_repeated_rows(NodeInputs given) {
  const std::optional<RowWise> rows = row_wise(given.node);
  if (!rows || given.node.flops() <= flops_worth_repeating) return run_on_reference(std::move(given));

  const auto is_view = [](const Value& value) { return value.view.has_value(); };
  if (std::ranges::any_of(given.node.inputs, is_view) || std::ranges::any_of(given.node.outputs, is_view))
    return with_views(run_on_repeated_rows(without_views(given)), given);

  const int64_t count = given.inputs[0].shape()[0];
  std::vector<std::future<NodeRun>> pending;
  pending.reserve(distinct_rows);
  for (int64_t source = 0; source < std::min(count, distinct_rows); ++source)
    pending.push_back(std::async(std::launch::async, run_on_reference, spread_inputs(given, *rows, source)));
  std::vector<NodeRun> singles;
  singles.reserve(pending.size());
  for (std::future<NodeRun>& single : pending) singles.push_back(single.get());

  NodeRun run{std::move(given)};
  run.written.resize(run.inputs.size());
  for (size_t index = 0; index < run.node.outputs.size(); ++index) {
    const Tensor& output = run.outputs.emplace_back(Tensor::empty(run.node.outputs[index]));
    if (rows->has_rows(index)) {
      gather_output(singles, index, output);
    } else {
      sum_output(singles, index, count, output);
    }
  }
  return run;
}

}  // namespace plumb::verify
