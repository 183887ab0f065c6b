#include "core/outline.h"
#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;

Graph pruned(const std::function<Tensor(const Tensor&)>& function) {
  return prune(
      trace([&](const Tensors& in) { return Tensors{function(in[0])}; }, {{{1, 1, 2, 2}, DType::float32}}));
}

TEST(Prune, DropsWhatNoOutputNeeds) {
  const Graph graph = pruned([](const Tensor& x) {
    exp(tanh(x) * Tensor::zeros({2}));
    return relu(x);
  });
  EXPECT_THAT(outline(graph), ElementsAre("relu"));
  EXPECT_TRUE(graph.states.empty());
}

TEST(Prune, KeepsWhatChangesState) {
  const Tensor state = Tensor::zeros({1, 1, 2, 2});
  const Graph graph = pruned([&](const Tensor& x) {
    assign(state, tanh(x));
    return x;
  });
  EXPECT_THAT(outline(graph), ElementsAre("tanh", "assign"));
  EXPECT_EQ(graph.states.size(), 1U);
}

TEST(Prune, MarksOutputsThatNothingReads) {
  const Graph graph = pruned([](const Tensor& x) { return max_pool2d(x, {.kernel = 2}); });
  ASSERT_THAT(outline(graph), ElementsAre("max_pool"));
  EXPECT_FALSE(graph.nodes[0].outputs[0].unread);
  EXPECT_TRUE(graph.nodes[0].outputs[1].unread);
}

}  // namespace
}  // namespace plumb::test
