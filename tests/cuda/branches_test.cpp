#include "cuda/branches.h"

#include "cuda/on_double.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/random.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Launches that read and write single floats of one array.
class Branches : public ::testing::Test {
 protected:
  void add(const std::vector<int>& reads, int write, int workspace = -1) {
    const Value one{{{1}, DType::float32}};
    Launch launch{{ops::Elementwise{"add"}, std::vector(reads.size(), one), {one}}, {}, {}};
    for (const int read : reads) launch.operands.inputs.push_back(&memory_.at(read));
    launch.operands.outputs = {&memory_.at(write)};
    if (workspace >= 0) {
      launch.kernel.workspace_bytes = sizeof(float);
      launch.operands.workspace = &memory_.at(workspace);
    }
    launches.push_back(std::move(launch));
  }

  std::vector<Launch> launches;

 private:
  std::array<float, 200> memory_{};
};

TEST_F(Branches, ReadersOfOneValueRunSideBySideAndItsNextWriterWaitsForBoth) {
  add({0}, 1);
  add({1}, 2);
  add({1}, 3);
  add({4}, 1);
  EXPECT_THAT(cuda::dependencies_of(launches),
              ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0), ElementsAre(2, 1)));
}

TEST_F(Branches, AWorkspaceIsWritten) {
  add({0}, 1, /*workspace=*/9);
  add({0}, 2, /*workspace=*/9);
  EXPECT_THAT(cuda::dependencies_of(launches), ElementsAre(IsEmpty(), ElementsAre(0)));
}

TEST_F(Branches, EveryConflictKeepsItsOrderHoweverFarApart) {
  Random random(1);
  const auto place = [&] { return static_cast<int>(random.below(200)); };
  while (launches.size() < 300) add({place()}, place());
  const auto dependencies = cuda::dependencies_of(launches);
  std::vector<std::set<size_t>> ancestors(launches.size());
  for (size_t later = 0; later < launches.size(); ++later) {
    for (const size_t earlier : dependencies[later]) {
      ancestors[later].insert(earlier);
      ancestors[later].insert(ancestors[earlier].begin(), ancestors[earlier].end());
    }
    for (size_t earlier = 0; earlier < later; ++earlier) {
      const Operands& a = launches[earlier].operands;
      const Operands& b = launches[later].operands;
      const bool conflict = a.outputs == b.outputs || a.outputs == b.inputs || a.inputs == b.outputs;
      EXPECT_TRUE(!conflict || ancestors[later].contains(earlier)) << earlier << " and " << later;
    }
  }
  EXPECT_LT(ancestors.back().size(), launches.size() - 1);
}

}  // namespace
}  // namespace plumb::test
