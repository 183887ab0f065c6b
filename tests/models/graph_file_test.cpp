#include <fmt/format.h>

#include "data/scratch.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "plumb/models/build.h"
#include "plumb/models/imported.h"
#include "plumb/models/workload_batches.h"
#include "plumb/models/workload_file.h"
#include "plumb/optim/fit.h"
#include "support/allocations.h"

namespace plumb {
namespace {

using namespace ::testing;

/// The text of a graph file, by its parts. Both passes have the same nodes.
struct GraphText {
  std::string inputs = R"({"name": "x", "shape": [3]})";
  std::string target = R"({"name": "y", "shape": [], "limit": 3})";
  std::string tensors = R"({"names": ["w"], "role": "parameter", "dtype": "float32", "shape": [3]})";
  std::string to_output = R"({"op": "mul", "args": ["$x", "w"], "results": ["out"], "module": "scale"})";
  std::string to_loss = R"({"op": "cross_entropy", "args": ["out", "$y"], "results": ["loss"]})";

  std::string text() const {
    const std::string pass =
        fmt::format(R"({{"nodes": [{}, {}], "output": "out", "loss": "loss"}})", to_output, to_loss);
    return fmt::format(R"({{"plumb_graph_version": 1, "rows": [1, null], "inputs": [{0}], "target": {1},
                           "tensors": [{2}], "train": {3}, "eval": {3}}})",
                       inputs, target, tensors, pass);
  }
};

std::string call_of(std::string_view op, std::string_view arguments, std::string_view result) {
  return fmt::format(R"({{"op": "{}", "args": [{}], "results": ["{}"]}})", op, arguments, result);
}

auto parsing(const std::string& text) {
  return [text] { ImportedModel::parse(text, "graph.json"); };
}

/// With its first `from` changed.
auto parsing_with(std::string_view from, std::string_view to) {
  std::string text = GraphText().text();
  return parsing(text.replace(text.find(from), from.size(), to));
}

/// With these nodes first.
auto parsing_after(const std::string& nodes) {
  GraphText graph;
  graph.to_output = nodes + ", " + graph.to_output;
  return parsing(graph.text());
}

TEST(GraphFile, AFaultIsNamedWithItsPlace) {
  EXPECT_THAT(parsing("[]"), Refuses("graph.json", "no graph file"));
  EXPECT_THAT(parsing_with(R"(version": 1)", R"(version": 2, "new": 0)"), Refuses("version 2", "upgrade"));
  EXPECT_THAT(parsing_with("[1, null]", "[3, 2]"), Refuses("\"rows\""));
  EXPECT_THAT(parsing_with(R"("name": "y")", R"("name": "x")"), Refuses("\"target\"", "must differ"));
  EXPECT_THAT(parsing_with("[3]", "[0]"), Refuses("input 0", "under 1"));
  EXPECT_THAT(parsing_with("parameter", "weight"), Refuses("tensor 0", "\"role\"", "buffer"));
  EXPECT_THAT(parsing_with(R"(["w"])", R"(["w", "w"])"), Refuses("tensor 0", "is taken"));
  EXPECT_THAT(parsing_with("mul", "unbind"), Refuses("train node 0", "unknown op \"unbind\""));
  EXPECT_THAT(parsing_with("module", "layer"), Refuses("train node 0", "unknown key \"layer\""));
  EXPECT_THAT(parsing_with(R"("op")", R"("op": "add", "op")"), Refuses("train node 0", "given twice"));
  EXPECT_THAT(parsing_with(R"("$x", "w")", R"("$x", "loss")"),
              Refuses("train node 0 (mul in scale)", "\"loss\" is no input"));
  EXPECT_THAT(parsing_with(R"("$x", "w")", R"("$x", "w", 1)"), Refuses("at most 2"));
  EXPECT_THAT(parsing_with(R"(["out"])", R"(["out", "more"])"), Refuses("must have 1 names"));
  EXPECT_THAT(parsing_with(R"(["loss"])", R"(["out"])"), Refuses("train node 1", "is taken"));
  EXPECT_THAT(parsing_with("[3]", "[4]"), Refuses("train node 0 (mul in scale)", "broadcast"));
  EXPECT_THAT(parsing_with(R"("output": "out")", R"("output": "w")"), Refuses("rows first"));
  EXPECT_THAT(parsing_with(R"("loss": "loss")", R"("loss": "out")"), Refuses("one float32 value"));
  EXPECT_THAT(parsing_after(call_of("cast", R"("$x", "float16")", "a")), Refuses("float32, int64, bool"));
  EXPECT_THAT(parsing_after(call_of("softmax", R"("$x", 1.0)", "a")), Refuses("an axis"));
  EXPECT_THAT(parsing_after(call_of("reshape", R"("w", [1, 1, 3, 1])", "a") + ", " +
                            call_of("conv_transpose2d", R"("a", "a", null, [4611686018427387904], 0)", "b")),
              Refuses("train node 1", "above 32768"));
}

TEST(GraphFile, OnlyTrainingChangesATensorAndOnlyABuffer) {
  GraphText graph;
  graph.to_loss +=
      ", " + call_of("neg", R"("w")", "a") + R"(, {"op": "assign", "args": ["w", "a"], "results": []})";
  EXPECT_THAT(parsing(graph.text()), Refuses("train node 3", "only a buffer"));
  graph.tensors = R"({"names": ["w"], "role": "buffer", "dtype": "float32", "shape": [3]})";
  EXPECT_THAT(parsing(graph.text()), Refuses("eval node 3", "only in \"train\""));
}

TEST(GraphFile, ASmallFileCannotTakeMuchTimeOrMemory) {
  EXPECT_THAT(parsing_after(call_of("arange", R"(1000000000000, "int64")", "a")), Refuses("16777216"));
  EXPECT_THAT(parsing_after(call_of("one_hot", R"("$y", 1000000000)", "a")), Refuses("16777216"));
  EXPECT_THAT(parsing_after(call_of("constant", R"([1, 1000000000], "bool", 1)", "a") + ", " +
                            call_of("tril", R"("a")", "b")),
              Refuses("train node 1", "16777216"));
  EXPECT_THAT(parsing_with(R"("float32", "shape": [3])", R"("float32", "shape": [3, 1000000000])"),
              Refuses("tensor 0", "2147483648"));
  EXPECT_THAT(parsing(std::string(17 << 20, ' ')), Refuses("at most 16777216"));

  const std::string parts = fmt::format("[{}], 0", fmt::join(std::vector<std::string>(4096, "\"w\""), ","));
  std::vector<std::string> nodes(30);
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i] = call_of("stack", parts, std::to_string(i));
  EXPECT_THAT(parsing_after(fmt::format("{}", fmt::join(nodes, ","))), Refuses("more than 100000 ops"));
}

class Imported : public ScratchTest {
 protected:
  Workload load(const GraphText& graph, std::string_view more_keys = "") const {
    put("graph.json", graph.text());
    write_tensor_file(folder / "model.safetensors", {.tensors = {{"w", Tensor::full({3}, 1)}}});
    return load_workload(put("workload.json", fmt::format(R"({{"graph": "graph.json"{}}})", more_keys)));
  }

  Evaluation score(const GraphText& graph, const Batch& batch) const {
    Workload workload = load(graph);
    workload.batch = batch.rows();
    write_tensor_file(folder / "batch.safetensors", {.tensors = {{"x", batch.input}, {"y", batch.target}}});
    EvaluationStep step = evaluation_step(device, workload, build_model(workload, 0));
    return evaluate(step, *synthetic_batches(workload, 0));
  }

  std::shared_ptr<Device> device = cpu_device({.threads = 1});
};

TEST_F(Imported, AWarmStepOnSeveralInputsAllocatesNothing) {
  GraphText graph{.inputs = R"({"name": "x", "shape": [3]}, {"name": "shift", "shape": [3]})"};
  graph.to_output = call_of("mul", R"("$x", "w")", "a") + ", " + call_of("add", R"("a", "$shift")", "out");
  const Workload workload = load(graph);
  const Layer model = build_model(workload, 0);
  const Batch batch{.input = Tensor::full({1, 3}, 2),
                    .target = Tensor::zeros({1}, DType::int64),
                    .other_inputs = {Tensor::from<float>({1, 3}, {1, 2, 3})}};
  EXPECT_THAT(model(batch.input, {.mode = Mode::eval, .other_inputs = batch.other_inputs}).to_vector(),
              ElementsAre(3, 4, 5));
  EXPECT_THAT([&] { model(batch.input, Mode::eval); }, Refuses("\"shift\" must be float32[1, 3]"));

  TrainingStep step = training_step(device, workload, model, 10);
  step(batch);
  const int64_t warm = test::allocation_count();
  step(batch);
  EXPECT_EQ(test::allocation_count(), warm);
}

TEST_F(Imported, AccuracyFindsTheAxisOfTheClassesEvenWhereTheSizesAreEqual) {
  // The largest of each row are at 1, 1 and 0, and those of each column at 2, 1 and 0.
  const Batch batch{.input = Tensor::from<float>({1, 3, 3}, {0, 5, 4, 0, 6, 0, 9, 0, 0}),
                    .target = Tensor::from<int64_t>({1, 3}, {1, -100, 0})};
  GraphText graph{.inputs = R"({"name": "x", "shape": [3, 3]})",
                  .target = R"({"name": "y", "shape": [3], "limit": 3, "ignored": -100})"};
  EXPECT_EQ(score(graph, batch).accuracy, 0.5);

  graph.to_loss =
      call_of("transpose", R"("out", 1, 2)", "a") + ", " + call_of("cross_entropy", R"("a", "$y")", "loss");
  EXPECT_EQ(score(graph, batch).accuracy, 1);

  const auto flat_loss = [](const std::string& labels) {
    return fmt::format("{}, {}, {}", call_of("reshape", R"("out", [-1, 3])", "a"), labels,
                       call_of("cross_entropy", R"("a", "b")", "loss"));
  };
  graph.to_loss = flat_loss(call_of("reshape", R"("$y", [-1])", "b"));
  EXPECT_EQ(score(graph, batch).accuracy, 1);

  graph.to_loss = flat_loss(call_of("roll", R"("$y", [-1], [1])", "next") + ", " +
                            call_of("reshape", R"("next", [-1])", "b"));
  const Evaluation shifted = score(graph, batch);
  EXPECT_EQ(shifted.accuracy, std::nullopt);
  EXPECT_GT(shifted.loss, 0);
}

TEST_F(Imported, AnOutputThatNeedsTheTargetSaysSo) {
  GraphText graph;
  graph.to_output = call_of("one_hot", R"("$y", 3)", "a") + ", " + call_of("mul", R"("a", "w")", "out");
  const Layer model = build_model(load(graph), 0);
  EXPECT_THAT([&] { model(Tensor::zeros({1, 3}), Mode::eval); }, Refuses("needs \"y\" to predict"));
}

TEST_F(Imported, DrawsHaveTheirMeansAndGiveThemWhenRandomOpsAreOff) {
  // The variance follows each mean. Attention on equal values shows only its dropout.
  const std::vector<std::tuple<std::string, std::string, double, double>> draws{
      {"rand", R"([{"rows": 1}, 1, 3])", 0.5, 1.0 / 12},
      {"randn", R"([{"rows": 1}, 1, 3])", 0, 1},
      {"bernoulli", R"([{"rows": 1}, 1, 3], 0.2)", 0.2, 0.16},
      {"dropout", R"("$x", 0.2)", 1, 0.25},
      {"scaled_dot_product_attention", R"("$x", "$x", "$x", [null, false, null, null, 0.2])", 1, 0.25}};
  for (const auto& [op, arguments, expected_mean, variance] : draws) {
    const GraphText graph{.inputs = R"({"name": "x", "shape": [1, 3]})",
                          .target = "null",
                          .to_output = call_of(op, arguments, "out"),
                          .to_loss = call_of("mean", R"("out", [], false)", "loss")};
    const Tensor ones = Tensor::full({10'000, 1, 3}, 1);
    const Tensor drawn = build_model(load(graph), 0)(ones, Mode::train);
    EXPECT_NEAR(mean(drawn).item(), expected_mean, 0.02) << op;
    EXPECT_NEAR(mean(square(drawn - expected_mean)).item() / variance, 1, 0.05) << op;
    EXPECT_THAT(build_model(load(graph, R"(, "random_ops": false)"), 0)(ones, Mode::train).to_vector(),
                Each(FloatEq(static_cast<float>(expected_mean))))
        << op;
  }
}

TEST_F(Imported, WeightsThatDoNotFitTheGraphAreRefused) {
  const Workload workload = load({});
  write_tensor_file(folder / "model.safetensors", {.tensors = {{"w", Tensor::zeros({4})}}});
  EXPECT_THAT([&] { build_model(workload, 0); }, Refuses("model.safetensors", "\"w\" is float32[4]"));
  EXPECT_THAT([&] { load({}, R"(, "layers": [])"); }, Refuses("unknown key \"layers\""));
}

TEST(ParameterGroups, ServeAWorkloadOfLayersToo) {
  const auto trained = [](std::string_view keys) {
    const Workload workload = parse_workload(
        fmt::format(R"({{"input": [2], "loss": "mse", "optimizer": {{"type": "sgd", "lr": 0.5}}, {},
          "layers": [{{"type": "linear", "name": "a", "features": 2}}, {{"type": "linear", "name": "ab", "features": 1}}]}})",
                    keys),
        "model.json");
    const Layer model = build_model(parse_workload(to_json(workload), "model.json"), 0);
    const double a = sum(model.state_dict().at("a.bias")).item(),
                 ab = model.state_dict().at("ab.bias").item();
    training_step(cpu_device(), workload, model, 1)({Tensor::full({1, 2}, 1), Tensor::full({1, 1}, 5)});
    return std::pair(sum(model.state_dict().at("a.bias")).item() - a,
                     model.state_dict().at("ab.bias").item() - ab);
  };
  const auto [a, ab] = trained(R"("batch": 1)");
  EXPECT_THAT(trained(R"("parameter_groups": [{"parameters": ["a"], "lr_scale": 0.25}])"),
              Pair(DoubleNear(a / 4, 1e-5), ab));
  EXPECT_THAT(trained(R"("parameter_groups": [{"parameters": ["a"]}], "freeze": ["a"])"), Pair(0, ab));
  EXPECT_THAT([&] { trained(R"("parameter_groups": [{"parameters": ["b"]}])"); },
              Refuses("group 0", "\"b\""));
  EXPECT_THAT([&] { trained(R"("parameter_groups": [{"parameters": ["a"]}, {"parameters": ["a.bias"]}])"); },
              Refuses("\"a.bias\" is in parameter groups 0 and 1"));
  EXPECT_THAT([&] { trained(R"("freeze": ["b"])"); }, Refuses("freeze", "\"b\""));
}

}  // namespace
}  // namespace plumb
