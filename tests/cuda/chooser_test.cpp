#include "cuda/chooser.h"

#include <unistd.h>

#include "cuda/signature.h"
#include "kernels/mock_device.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/files.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/batching.h"
#include "plumb/core/plan.h"
#include "plumb/core/reference.h"
#include "support/tensors.h"
#include "verify/trial.h"

namespace plumb::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

Node node_of(const StepFunction& function, const Types& types) { return trace(function, types).nodes.back(); }

Node tanh_node(int64_t size = 5) {
  return node_of([](const Tensors& in) { return Tensors{tanh(in[0])}; }, {{{size}, DType::float32}});
}

struct TimedByName : MockDevice {
  using MockDevice::MockDevice;

  std::vector<double> time_each(const std::vector<Launch>& launches) override {
    return std::vector(launches.size(), launches[0].kernel.name == "slow" ? 2e-4 : 1e-4);
  }
};

/// Kernels are named for what they do.
class KernelChooser : public ::testing::Test {
 protected:
  ~KernelChooser() override { fs::remove_all(folder); }

  Kernel kernel_named(const std::string& name, const Node& node) {
    return {name, name == "huge" ? size_t{1} << 60 : 0, [=, this](const Operands& at) {
              ++runs[name];
              if (name == "throwing") throw Error("refused");
              run_reference(node, at);
              if (name == "wrong") *at.out() += 0.01F;
              if (name == "wrong at the end") at.out()[node.outputs[0].shape.count() - 1] += 0.01F;
              if (name == "shifted")
                std::rotate(at.out(), at.out() + 8, at.out() + node.outputs[0].shape.count());
            }};
  }
  cuda::Chooser chooser(const std::string& identity = "a card") { return cuda::Chooser(identity, folder); }
  std::string chosen(cuda::Chooser& by, const std::vector<std::string>& names,
                     const Node& node = tanh_node()) {
    TimedByName device([&](const Node& asked) {
      std::vector<Kernel> kernels;
      kernels.reserve(names.size());
      for (const std::string& name : names) kernels.push_back(kernel_named(name, asked));
      return kernels;
    });
    runs.clear();
    return by.choose(device, node, device.candidates(node)).name;
  }
  /// As by a new process.
  std::string chosen(const std::vector<std::string>& names, const Node& node = tanh_node()) {
    cuda::Chooser fresh = chooser();
    return chosen(fresh, names, node);
  }
  fs::path cache_file() const { return cuda::ChoiceCache("a card", folder).path(); }

  fs::path folder =
      fs::temp_directory_path() /
      fmt::format("plumb-{}-{}", getpid(), ::testing::UnitTest::GetInstance()->current_test_info()->name());
  std::map<std::string, int> runs;
};

TEST_F(KernelChooser, TakesTheFasterKernel) {
  EXPECT_EQ(chosen({"slow", "fast"}), "fast");
  EXPECT_EQ(chosen({"fast", "slow"}, tanh_node(6)), "fast");
}

TEST_F(KernelChooser, PassesOverFaultyKernelsAndReportsThemOnEveryRun) {
  for (const bool is_first : {true, false}) {
    cuda::Chooser run = chooser();
    EXPECT_EQ(chosen(run, {"wrong", "slow"}), "slow");
    EXPECT_EQ(runs.empty(), !is_first);
    EXPECT_EQ(chosen(run, {"wrong", "slow"}), "slow");
    EXPECT_THAT(runs, IsEmpty());
    EXPECT_THAT(run.failures(), ElementsAre(AllOf(HasSubstr("'wrong'"), HasSubstr("in output 0"))));
  }
}

TEST_F(KernelChooser, ReportsAnExceptionButTriesAgainOnTheNextRun) {
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT([&] { chosen({"throwing"}); }, ThrowsMessage<Error>(HasSubstr("refused")));
    EXPECT_EQ(runs["throwing"], 1);
  }
  cuda::Chooser run = chooser();
  EXPECT_EQ(chosen(run, {"throwing", "slow"}), "slow");
  EXPECT_THAT(run.failures(),
              ElementsAre(AllOf(HasSubstr("'throwing' of elementwise{tanh}"), HasSubstr("refused"))));
}

TEST_F(KernelChooser, UntimedItTakesTheFirstThatPasses) {
  cuda::Chooser untimed("a card", folder, /*times=*/false);
  EXPECT_EQ(chosen(untimed, {"wrong", "slow", "fast"}), "slow");
  EXPECT_EQ(runs["fast"], 0);
}

TEST_F(KernelChooser, NamesTheNodeWhenNoKernelPasses) {
  for (const int expected_runs : {1, 0}) {
    EXPECT_THAT([&] { chosen({"wrong"}); }, ThrowsMessage<Error>(AllOf(HasSubstr("elementwise{tanh}"),
                                                                       HasSubstr(cache_file().string()))));
    EXPECT_EQ(runs["wrong"], expected_runs);
  }
}

TEST_F(KernelChooser, DoesNotBlameAKernelForALackOfMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer stops at so large a request";
#endif
  EXPECT_THAT([&] { chosen({"huge"}); }, ThrowsMessage<Error>(HasSubstr("out of memory")));
  cuda::Chooser run = chooser();
  EXPECT_EQ(chosen(run, {"huge", "slow"}), "slow");
  EXPECT_THAT(run.failures(), IsEmpty());
}

TEST_F(KernelChooser, ChecksAgainForAnotherIdentityShapeOrSetOfKernels) {
  chosen({"fast"});
  cuda::Chooser other = chooser("another card");
  chosen(other, {"fast"});
  EXPECT_GT(runs["fast"], 0);
  chosen({"fast"}, tanh_node(6));
  EXPECT_GT(runs["fast"], 0);
  EXPECT_EQ(chosen({"wrong", "slow"}), "slow");
}

TEST_F(KernelChooser, ReplacesADamagedCache) {
  chosen({"fast"});
  const std::string good = read_file(cache_file());
  std::string later = good;
  later.replace(later.find("\"format_version\": 1"), 19, "\"format_version\": 2");
  for (const std::string& damaged : {good.substr(0, good.size() / 2), std::string("[]"), later}) {
    write_file(cache_file(), damaged);
    chosen({"fast"});
    EXPECT_GT(runs["fast"], 0);
    EXPECT_EQ(read_file(cache_file()), good);
  }
}

TEST_F(KernelChooser, DevicesOfOneProcessAgreeEvenIfNothingCanBeSaved) {
  write_file(folder, "not a folder");
  EXPECT_EQ(chosen({"slow", "fast"}), "fast");
  EXPECT_EQ(chosen({"slow", "fast"}), "fast");
  EXPECT_THAT(runs, IsEmpty());
}

TEST_F(KernelChooser, WritersKeepAndFollowEachOthersChoices) {
  cuda::Chooser first = chooser();
  cuda::Chooser second = chooser();
  chosen(first, {"slow"}, tanh_node(6));
  chosen(first, {"slow"});
  EXPECT_EQ(chosen(second, {"slow", "fast"}), "slow");
  chosen({"slow"}, tanh_node(6));
  EXPECT_THAT(runs, IsEmpty());
}

TEST_F(KernelChooser, TakesAPreferredKernelOnceItHasPassedAndLeavesOtherRunsAlone) {
  chosen({"slow", "fast"});
  cuda::Chooser resumed = chooser();
  const KernelChoices saved{{cuda::signature_of(tanh_node()), "slow"}, {"a node still to come", "fast"}};
  resumed.prefer(saved);
  EXPECT_EQ(chosen(resumed, {"fast", "slow"}), "slow");
  EXPECT_THAT(runs, ElementsAre(::testing::Key("slow")));
  EXPECT_EQ(resumed.choices(), saved);
  EXPECT_THAT(resumed.failures(), IsEmpty());
  EXPECT_EQ(chosen({"slow", "fast"}), "fast");
}

TEST_F(KernelChooser, SaysSoWhenAPreferredKernelIsFaultyOrGone) {
  for (const char* name : {"gone", "wrong"}) {
    cuda::Chooser resumed = chooser();
    resumed.prefer({{cuda::signature_of(tanh_node()), name}});
    EXPECT_EQ(chosen(resumed, {"wrong", "fast"}), "fast");
    EXPECT_THAT(resumed.failures().at(0), AllOf(HasSubstr(name), HasSubstr("bits may differ")));
  }
}

TEST_F(KernelChooser, TriesGatheringOnASmallDataSet) {
  const auto gather = [](const Tensors& in) { return apply_op(ops::BatchRows{}, in); };
  const Node node = node_of(gather, {{{4}, DType::int64}, {{int64_t{1} << 38}, DType::int32}});
  EXPECT_EQ(chosen({"fast"}, node), "fast");
  EXPECT_GT(runs["fast"], 0);
}

TEST_F(KernelChooser, SeesEveryValueOfALargeNorm) {
  const TensorType vector{{64}, DType::float32};
  const auto norm = [](const Tensors& in) {
    return Tensors{batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = false})};
  };
  const Node node = node_of(norm, {{{4100, 64}, DType::float32}, vector, vector, vector, vector});
  cuda::Chooser run = chooser();
  EXPECT_EQ(chosen(run, {"wrong", "wrong at the end", "shifted", "slow"}, node), "slow");
  EXPECT_EQ(run.failures().size(), 3);
}

TEST_F(KernelChooser, KnowsEveryValueOfALargeConvolutionAndItsGradients) {
  const auto layer = [](const Tensors& in) {
    const Tensor y = max_pool2d(relu(conv2d(relu(in[0]), in[1], in[2], {.padding = 1})), {.kernel = 2});
    return gradients(sum(y * y), in);
  };
  const Graph graph = prune(trace(
      layer, {{{8, 12, 40, 40}, DType::float32}, {{17, 12, 3, 3}, DType::float32}, {{17}, DType::float32}}));
  cuda::Chooser untimed("a card", folder, /*times=*/false);
  for (const Node& node : fuse(graph, *cpu_device({.threads = 1})).nodes) {
    if (node.flops() == 0 && !node.op.name().starts_with("max_pool")) continue;
    EXPECT_EQ(chosen(untimed, {"shifted", "slow"}, node), "slow") << node.text();
  }
  EXPECT_EQ(untimed.failures().size(), 5);
}

TEST(Signature, SlicesThatAreAlignedAlikeShareOne) {
  const auto signature_at = [](int64_t row) {
    const auto function = [=](const Tensors& in) { return Tensors{tanh(select(in[0], 0, row))}; };
    return cuda::signature_of(assign_layouts(prune(trace(function, {{{9, 6}, DType::float32}}))).nodes.at(0));
  };
  EXPECT_EQ(signature_at(1), signature_at(7));
  EXPECT_NE(signature_at(1), signature_at(2));
}

TEST(Signature, HasEveryAttributeAndNoId) {
  const auto norm = [](double eps) {
    const TensorType vector{{3}, DType::float32};
    return node_of([=](const Tensors& in) { return Tensors{layer_norm(in[0], in[1], in[2], eps)}; },
                   {vector, vector, vector});
  };
  std::vector<Node> nodes(8, norm(0.1));
  nodes[1] = norm(0.2);
  nodes[2].tf32 = true;
  nodes[3].inputs[1].dtype = DType::float16;
  nodes[4].outputs[2].unread = true;
  nodes[5].epilogue = {{"relu", {EpilogueStep::result}}};
  nodes[6].epilogue = {{"subtract", {EpilogueStep::result, 3}}};
  nodes[7].epilogue = {{"subtract", {3, EpilogueStep::result}}};
  for (const int index : {6, 7}) nodes[index].inputs.push_back(nodes[0].inputs[0]);
  std::set<std::string> signatures;
  for (const Node& node : nodes) signatures.insert(cuda::signature_of(node));
  EXPECT_EQ(signatures.size(), nodes.size());

  nodes[0].inputs[0].id = nodes[0].outputs[0].id = 77;
  EXPECT_EQ(cuda::signature_of(nodes[0]), cuda::signature_of(norm(0.1)));
}

/// Its kernels are right, so any failure is the chooser's: operands that the op cannot take, or a wrong
/// expectation for repeated rows.
TEST_F(KernelChooser, FindsNoFaultInTheCpusKernels) {
  const std::shared_ptr<Device> device = cpu_device({.threads = 1});
  cuda::Chooser run("the CPU", {});
  std::set<std::string_view> ops;
  for (const verify::Case& row : verify::all_cases()) {
    const auto has = [&](const char* part) { return row.name.find(part) != std::string::npos; };
    const bool is_sample = has("small_cnn") || has("batch_norm_3x5x4x7") || has("layer_norm_plus") ||
                           has("max_pool_2x19x9x10") || has("_step_7") || has("begin_step") || has("log_7") ||
                           has("embedding_7x9") || has("_9x6x21_to_37_reverse") || has("conv3x3_37x16") ||
                           has("matmul_263x277") || has("lstm_3x3x5_to_260") ||
                           has("state_lstm_5x4x5_to_260");
    if (!is_sample) continue;
    const verify::Trial trial(row, DType::float32);
    for (const Precision precision : {Precision::fp32, Precision::mixed_fp16}) {
      const Graph fused = fuse(trial.graph_of(trial.forward_and_backward(), precision), *device);
      for (const Node& node : assign_layouts(fused).nodes) {
        run.choose(*device, node, device->candidates(node));
        ops.insert(node.op.name());
      }
    }
  }
  EXPECT_THAT(run.failures(), IsEmpty());
  EXPECT_THAT(ops, ::testing::IsSupersetOf({"conv2d_grad_weight", "max_pool_grad", "recurrent_grad", "update",
                                            "batch_norm_grad", "embedding_grad", "cross_entropy"}));
}

}  // namespace
}  // namespace plumb::test
