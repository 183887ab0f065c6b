
#include "core/fusing_device.h"
#include "kernels/mock_device.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/loss.h"
#include "plumb/core/plan.h"
#include "plumb/core/reductions.h"
#include "plumb/core/reference.h"
#include "support/tensors.h"
#include "workspace.h"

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

/// Of a step on the tuned CPU path, without the threads' parts.
size_t bytes_of_values(const Types& inputs, const StepFunction& function) {
  return make_plan(trace(function, inputs), *cpu_device({.threads = 2})).arena.thread_parts_offset;
}

TEST(Arena, ALossWritesItsGradientOverTheLogits) {
  constexpr int64_t rows = 512, classes = 4096;
  const Tensor weight = Tensor::zeros({classes, 8});
  const size_t bytes = bytes_of_values(
      {{{rows, 8}, DType::float32}, {{rows}, DType::int64}},
      [&](const Tensors& in) { return gradients(cross_entropy(linear(in[0], weight), in[1]), {weight}); });
  EXPECT_LT(bytes, 1.1 * rows * classes * sizeof(float));
}

TEST(Arena, WorkingInPlaceSparesWhatIsStillNeeded) {
  const Tensor x = floats({2, 2}, {1, 2, 3, 4});
  const auto result_of = [&](const std::function<Tensor(const Tensor&)>& function) {
    // A product, so that no chain takes it in.
    return Step(cpu_device({.threads = 1}),
                [&](const Tensors& in) { return Tensors{function(matmul(in[0], in[0]))}; })
        .run(Tensors{x})[0];
  };
  EXPECT_TRUE(holds(result_of([](const Tensor& y) { return matmul(-y, y); }), {-199, -290, -435, -634}));
  EXPECT_TRUE(holds(result_of([](const Tensor& y) { return concat({y * 2, y}, 0); }),
                    {14, 20, 30, 44, 7, 10, 15, 22}));
}

TEST(Arena, WorkingInPlaceSparesAnotherViewOfTheSameInput) {
  // Large enough for many blocks, so that the later ones would read what the earlier ones wrote.
  constexpr int64_t side = 128;
  Random random(0);
  Tensor x = Tensor::zeros({side, side});
  for (float& value : x.data()) value = static_cast<float>(random.below(4));
  const StepFunction function = [](const Tensors& in) {
    const Tensor y = matmul(in[0], in[0]);
    return Tensors{y - transpose(y, 0, 1)};
  };
  const Tensor expected = Step(reference_device(), function).run(Tensors{x})[0];
  EXPECT_TRUE(holds(Step(cpu_device({.threads = 1}), function).run(Tensors{x})[0], values_of(expected)));
}

TEST(Arena, WorkingInPlaceSparesResultsAndState) {
  const Tensor weight = floats({1, 1}, {3});
  Step step(cpu_device({.threads = 1}), [&](const Tensors& in) {
    const Tensor y = matmul(in[0], in[0]);
    return Tensors{y, -y, -weight};
  });
  const Tensors results = step.run(Tensors{floats({1, 1}, {2})});
  EXPECT_TRUE(holds(results[0], {4}));
  EXPECT_TRUE(holds(results[1], {-4}));
  EXPECT_TRUE(holds(weight, {3}));
}

TEST(Arena, EachThreadHasItsScratchMemoryInOnePlace) {
  // For each kernel, the first and last bytes of one thread's part, and the first of the other's.
  std::vector<std::array<std::byte*, 3>> seen;
  const auto device = std::make_shared<MockDevice>([&](const Node& node) {
    const size_t bytes = 1024 * node.outputs[0].shape.count();
    cpu::Workspace workspace;
    workspace.add<std::byte>(bytes);
    const auto own = workspace.add_per_thread<std::byte>(bytes, 2);
    return std::vector{workspace.kernel("noting", [=, &seen](const Operands& at) {
      seen.push_back({own.at(at, 0), own.at(at, 0) + bytes - 1, own.at(at, 1)});
      for (const int thread : {0, 1}) std::fill_n(own.at(at, thread), bytes, std::byte{0xff});
      run_reference(node, at);
    })};
  });
  Step step(device, [](const Tensors& in) { return Tensors{-concat({-in[0], in[0]}, 0)}; });
  EXPECT_TRUE(holds(step.run(Tensors{floats({1}, {5})})[0], {5, -5}));
  ASSERT_EQ(seen.size(), 3U);
  for (const auto& ends : seen) {
    EXPECT_EQ(ends[0], seen[0][0]);
    EXPECT_EQ(ends[2], seen[0][2]);
    EXPECT_GE(ends[2] - ends[1], 64 << 10);
  }
}

TEST(Workspace, ACopyGrowsAlone) {
  cpu::Workspace original;
  original.add(16);
  cpu::Workspace copy = original;
  copy.add(16);
  EXPECT_EQ(original.bytes(), 64U);
  EXPECT_EQ(copy.bytes(), 128U);
}

TEST(Arena, AThreadsPartThatNoCacheHoldsStaysInItsWorkspace) {
  // Each thread sorts the places of a row.
  constexpr int64_t length = 400'000;
  Tensor x = Tensor::zeros({2, length});
  x.data()[7] = x.data()[2 * length - 1] = 1;
  Step step(cpu_device({.threads = 2}), [](const Tensors& in) { return Tensors{topk(in[0], 2, 1).values}; });
  EXPECT_EQ(step.plan(Tensors{x}).arena.thread_parts.total(), 0U);
  EXPECT_TRUE(holds(step.run(Tensors{x})[0], {1, 0, 1, 0}));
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
