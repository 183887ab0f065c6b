
#include "core/fusing_device.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

Plan plan_for(const Shape& shape, const StepFunction& function) {
  return make_plan(trace(function, {{shape, DType::float32}}), FusingDevice());
}

/// Plays a plan through, noting who last wrote each byte of the arena.
class Ledger {
 public:
  explicit Ledger(const Plan& plan) : plan_(plan), owners_(plan.arena.bytes, nobody) {
    for (const Value& input : plan.graph.inputs) write(input);
  }

  void run(size_t index) {
    const Node& node = plan_.graph.nodes[index];
    // A kernel may write first and read afterwards, so nothing that it touches may overlap.
    for (const Value& output : node.outputs) write(output);
    std::ranges::fill(bytes(plan_.arena.workspace_offsets[index], FusingDevice::workspace_bytes), nobody);
    for (const Value& value : node.reads()) EXPECT_TRUE(is_intact(value)) << node.text();
    for (const Value& value : node.outputs) EXPECT_TRUE(is_intact(value)) << node.text();
  }

  bool is_intact(const Value& value) {
    const auto is_this_state = [&](const State& state) { return state.value.id == value.id; };
    return std::ranges::any_of(plan_.graph.states, is_this_state) ||
           std::cmp_equal(std::ranges::count(bytes(offset(value), value.buffer().bytes()), value.id),
                          value.buffer().bytes());
  }

 private:
  static constexpr int nobody = -1;

  size_t offset(const Value& value) const { return plan_.arena.value_offsets[value.id]; }
  std::span<int> bytes(size_t first, size_t count) {
    if (first % Memory::alignment != 0 || first + count > owners_.size()) throw Error("a block is misplaced");
    return std::span(owners_).subspan(first, count);
  }
  void write(const Value& value) { std::ranges::fill(bytes(offset(value), value.bytes()), value.id); }

  const Plan& plan_;
  std::vector<int> owners_;
};

/// Matrices of 8 rows and many widths, each made from earlier ones picked at random.
Tensors random_network(const Tensor& input, Random random) {
  Tensors values{input};
  const auto pick = [&] { return values[random.below(std::ssize(values))]; };
  for (int count = 0; count < 25; ++count) {
    const Tensor x = pick();
    const Tensor other = pick();
    const int64_t width = x.shape()[1];
    const Tensors choices{relu(linear(x, Tensor::zeros({1 + random.below(60), width}))),
                          linear(other, Tensor::zeros({width, other.shape()[1]})) + x,
                          reshape(reshape(x, {8 * width}), x.shape()),
                          flatten(max_pool2d(reshape(x, {8, 1, 1, width}), {.kernel = 1})),
                          concat({x, slice(other, 1, 0, 1)}, 1)};
    values.push_back(choices[random.below(std::ssize(choices))]);
  }
  return {pick(), pick(), gradients(sum(values.back()) + sum(pick()), {input})[0]};
}

TEST(Arena, NeverOverwritesALiveValue) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Plan plan =
        plan_for({8, 20}, [=](const Tensors& in) { return random_network(in[0], Random(seed)); });
    Ledger ledger(plan);
    for (size_t index = 0; index < plan.kernels.size(); ++index) ledger.run(index);
    for (const Value& output : plan.graph.outputs) ASSERT_TRUE(ledger.is_intact(output));
  }
}

TEST(Arena, AChainNeedsRoomForOnlyTwoValues) {
  const Plan plan = plan_for({4096}, [](Tensors values) {
    for (int count = 0; count < 20; ++count) values[0] = tanh(values[0]);
    return values;
  });
  EXPECT_EQ(plan.arena.bytes,
            sizeof(float) * 2 * 4096 + round_up(FusingDevice::workspace_bytes, Memory::alignment));
}

TEST(Arena, AReshapeThatMovesNothingIsAView) {
  const auto flattened = [](const Tensors& in) { return Tensors{flatten(in[0])}; };
  const Plan view = plan_for({8, 1, 4, 4}, flattened);
  EXPECT_TRUE(view.kernels.empty());
  EXPECT_EQ(view.arena.bytes, sizeof(float) * 128);
  EXPECT_EQ(plan_for({8, 2, 4, 4}, flattened).kernels.size(), 1U);
}

TEST(Arena, StateLivesOutside) {
  const Plan plan = plan_for({1, 1}, [](const Tensors&) { return Tensors{sum(Tensor::zeros({100000}))}; });
  EXPECT_EQ(plan.state_bytes(), 400000U);
  EXPECT_LT(plan.arena.bytes, 4000U);
}

}  // namespace
}  // namespace plumb::test
