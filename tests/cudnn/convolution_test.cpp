#include "cuda/convolution.h"

#include <gmock/gmock.h>
#include <map>
#include <set>

#include "cuda/described_gpu.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/data/batches.h"
#include "plumb/kernels/devices.h"
#include "plumb/models/build.h"
#include "plumb/models/catalogue.h"

// cuDNN itself plans these convolutions, for a GPU that is only described to it. Nothing is run.

namespace plumb::cuda {
namespace {

using namespace ::testing;

std::vector<EnginePlan> plans_of(const Node& node, size_t most) {
  return plan_convolution(node, h100_properties(), most);
}

/// The convolution and its two gradients.
std::vector<Node> nodes_of(const Shape& images, const Shape& filters, const ConvOptions& options,
                           Precision precision) {
  const ops::Convolution op{ConvGeometry::of(images, filters, options)};
  const DType type = activation_type(precision);
  const Value x{{images, type}, 0}, weight{{filters, type}, 1}, y{{op.geometry.y_shape(), type}, 2};
  const bool tf32 = precision == Precision::tf32;
  return {{ops::Conv2d{op}, {x, weight, {}}, {y}, {}, tf32},
          {ops::Conv2dGradInput{op}, {y, weight}, {x}, {}, tf32},
          {ops::Conv2dGradWeight{op}, {y, x}, {weight}, {}, tf32}};
}

/// All that planning depends on.
std::string problem_of(const Node& node) {
  return std::string(node.op.name()) + " " + node.op.attributes() + " " + node.inputs[0].text() + " " +
         node.inputs[1].text() + (node.tf32 ? " tf32" : "");
}

bool uses_tensor_cores(const EnginePlan& plan) { return plan.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE); }

void expect_sound(const Node& node, const std::vector<EnginePlan>& plans) {
  std::set<std::string> names;
  for (const EnginePlan& plan : plans) {
    EXPECT_TRUE(names.insert(plan.name).second) << plan.name;
    EXPECT_THAT(plan.notes, Each(Not(AnyOf(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
                                           CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                                           CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION))))
        << plan.name;
    EXPECT_FALSE(node.uses(DType::float32) && !node.tf32 && uses_tensor_cores(plan)) << plan.name;
  }
  EXPECT_FALSE(plans.empty());
}

/// Those of its training and evaluation steps, by problem_of().
std::map<std::string, Node> convolutions_of(const Workload& workload) {
  std::map<std::string, Node> nodes;
  const Summary summary = summarize(workload);
  if (std::ranges::count(summary.layers, "conv2d", &LayerSummary::type) == 0) return nodes;
  const Sequential model = build_model(workload, 1);
  const auto batches = synthetic_batches(summary.format, workload.batch, 1);
  for (const Precision precision : all_precisions) {
    const auto collect = [&](Step&& step) {
      for (const Node& node : step.plan(step_inputs(batches->get(0, 0))).graph.nodes) {
        if (!node.op.is<ops::Conv2d, ops::Conv2dGradInput, ops::Conv2dGradWeight>()) continue;
        EXPECT_EQ(node.outputs[0].dtype, activation_type(precision)) << node.text();
        EXPECT_EQ(node.tf32, precision == Precision::tf32) << node.text();
        nodes.emplace(problem_of(node), node);
      }
    };
    collect(training_step(reference_device(), workload, model, 100, precision));
    collect(evaluation_step(reference_device(), workload, model, precision));
  }
  return nodes;
}

TEST(CudnnConvolution, PlansEveryWorkloadInEachPrecision) {
  std::map<std::string, Node> nodes;
  for (const CatalogueEntry& entry : catalogue()) nodes.merge(convolutions_of(entry.workload));
  ASSERT_GT(nodes.size(), 100);
  for (const auto& [problem, node] : nodes) {
    SCOPED_TRACE(problem);
    const std::vector<EnginePlan> plans = plans_of(node, 5);
    expect_sound(node, plans);
    const bool aligned = node.inputs[0].shape[1] % 8 == 0 && node.inputs[1].shape[1] % 8 == 0 &&
                         node.outputs[0].shape[1] % 8 == 0;
    if (aligned && is_half(node.outputs[0].dtype)) {
      // Not always the first: cuDNN ranks a plain engine highest for some 1x1 filters with a stride.
      EXPECT_TRUE(std::ranges::any_of(plans, uses_tensor_cores));
    }
  }
}

TEST(CudnnConvolution, PlansOddShapes) {
  struct Row {
    Shape images, filters;
    ConvOptions options{};
  };
  for (const Row& row : std::vector<Row>{
           {{1, 1, 1, 1}, {1, 1, 1, 1}},
           {{5, 1, 28, 28}, {20, 1, 5, 5}},
           {{2, 3, 23, 23}, {17, 3, 7, 7}, {.stride = 2, .padding = 3}},
           {{7, 50, 12, 12}, {50, 50, 3, 3}, {.padding = 1}},
           {{2, 5, 4, 4}, {6, 5, 1, 1}, {.padding = 1}},
           {{2, 7, 12, 11}, {5, 7, 2, 2}, {.stride = 3}},
           {{2, 16, 9, 9}, {16, 16, 3, 3}, {.padding = 2, .dilation = 2}},
           {{2, 5, 13, 12}, {7, 5, 3, 2}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {3, 2}}},
           {{2, 32, 6, 6}, {32, 16, 3, 3}, {.padding = 1, .groups = 2}},
           {{3, 15, 7, 6}, {21, 5, 3, 3}, {.stride = 2, .groups = 3}},
           {{9, 19, 13, 11}, {19, 1, 3, 3}, {.padding = 1, .groups = 19}},
           {{2, 5, 7, 7}, {15, 1, 5, 5}, {.padding = 2, .groups = 5}}}) {
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
      for (const Node& node : nodes_of(row.images, row.filters, row.options, precision)) {
        SCOPED_TRACE(problem_of(node));
        expect_sound(node, plans_of(node, 2));
      }
    }
  }
}

TEST(CudnnConvolution, Float32UsesTensorCoresOnlyWhenTf32IsAllowed) {
  for (const Precision precision : {Precision::fp32, Precision::tf32}) {
    for (const Node& node : nodes_of({128, 64, 32, 32}, {64, 64, 3, 3}, {.padding = 1}, precision)) {
      EXPECT_EQ(std::ranges::any_of(plans_of(node, 5), uses_tensor_cores), precision == Precision::tf32)
          << problem_of(node);
    }
  }
}

TEST(CudnnConvolution, OffersSeveralPlansWithNamesThatLast) {
  for (const Node& node : nodes_of({128, 64, 32, 32}, {64, 64, 3, 3}, {.padding = 1}, Precision::bf16)) {
    const std::vector<EnginePlan> plans = plans_of(node, 5);
    ASSERT_EQ(plans.size(), 5);
    EXPECT_THAT(plans, Contains(Field(&EnginePlan::engine, Ne(plans[0].engine))));
    expect_sound(node, plans);
    EXPECT_TRUE(std::ranges::equal(plans, plans_of(node, 5), {}, &EnginePlan::name, &EnginePlan::name));
    EXPECT_EQ(plans_of(node, 1).at(0).name, plans.at(0).name);
  }
}

TEST(CudnnConvolution, PlansItsBiasAndReluInOneCall) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
    for (const int64_t channels : {1, 32}) {
      Node node = nodes_of({128, channels, 13, 13}, {64, channels, 3, 3}, {}, precision)[0];
      node.inputs[2] = {{{64}, activation_type(precision)}, 3};
      SCOPED_TRACE(problem_of(node));
      expect_sound(node, plan_convolution_with_relu(node, h100_properties(), 3));
    }
  }
}

TEST(CudnnConvolution, AShapeThatDoesNotFitIsRefused) {
  for (Node& node : nodes_of({4, 8, 10, 10}, {16, 8, 3, 3}, {}, Precision::fp32)) {
    Shape& result = node.outputs[0].shape;
    result = result.with(2, result[2] + 1);
    EXPECT_THAT([&] { plans_of(node, 1); }, ThrowsMessage<Error>(HasSubstr("CUDNN_STATUS_BAD_PARAM")))
        << problem_of(node);
  }
}

TEST(CudnnConvolution, ATensorPast32BitIndicesIsRefused) {
  for (const Node& node : nodes_of({2048, 1, 128, 128}, {64, 1, 1, 1}, {}, Precision::fp16))
    EXPECT_THAT([&] { plans_of(node, 1); }, ThrowsMessage<InputError>(HasSubstr("has 2147483648")));
}

TEST(CudnnConvolution, AddressesAreTakenWithOrWithoutAWorkspace) {
  alignas(256) char memory[5][256];
  for (void* workspace : {static_cast<void*>(memory[3]), static_cast<void*>(nullptr)}) {
    EXPECT_NO_THROW(convolution_addresses(memory[0], memory[1], memory[2], workspace));
    EXPECT_NO_THROW(convolution_addresses(memory[0], memory[1], memory[2], workspace, /*bias=*/memory[4]));
  }
}

}  // namespace
}  // namespace plumb::cuda
