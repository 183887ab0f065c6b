#include "plumb/models/adaptation.h"

#include "data/scratch.h"
#include "plumb/models/build.h"
#include "plumb/models/saved_weights.h"
#include "plumb/models/workload_file.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

Workload workload_of(const Shape& input, spec::Layers layers) {
  return {.name = "small", .input = input, .layers = std::move(layers)};
}

/// Four features to two classes, with a layer after its head.
Workload classifier() {
  return workload_of({4}, {{spec::Linear{8}}, {spec::ReLU{}}, {spec::Linear{2}}, {spec::Dropout{0.5}}});
}

Data data_of(int64_t features, std::vector<std::string> classes) {
  Data data{.format = {.input = {features}, .classes = std::ssize(classes)}};
  data.encoding.classes = std::move(classes);
  return data;
}

TEST(Adaptation, ChangesNothingForDataThatFits) {
  const Adaptation adaptation = Adaptation::between(classifier(), data_of(4, {"a", "b"}));
  EXPECT_EQ(adaptation.text(), "");
  EXPECT_TRUE(adaptation.to_metadata().empty());
  EXPECT_EQ(to_json(adaptation.apply_to(classifier())), to_json(classifier()));
}

TEST(Adaptation, GivesTheWorkloadTheInputAndTheClassesOfItsData) {
  const Adaptation adaptation = Adaptation::between(classifier(), data_of(6, {"a", "b", "c"}));
  EXPECT_EQ(adaptation.text(), "an input of [6], 3 outputs");
  EXPECT_EQ(head_name(classifier()), "2");
  const TensorMap weights = build_model(adaptation.apply_to(classifier()), 1).state_dict();
  EXPECT_EQ(weights.at("0.weight").shape(), Shape({8, 6}));
  EXPECT_EQ(weights.at("2.weight").shape(), Shape({3, 8}));
}

TEST(Adaptation, GivesAnEmbeddingTheShapeOfTheWordVectors) {
  const Workload written =
      workload_of({5}, {{spec::Embedding{100, 8}}, {spec::Flatten{}}, {spec::Linear{2}}});
  const Data data{.format = summarize(written).format, .embedding = Tensor::full({30, 3}, 0)};
  const TensorMap weights = build_model(Adaptation::between(written, data).apply_to(written), 1).state_dict();
  EXPECT_EQ(embedding_name(written), "0");
  EXPECT_EQ(weights.at("0.weight").shape(), Shape({30, 3}));
  EXPECT_EQ(weights.at("2.weight").shape(), Shape({2, 15}));
}

TEST(Workloads, RefuseLayerOptionsThatTheirFilesCannotHold) {
  const spec::MaxPool2d pool{{.kernel = 2, .ceil_mode = true}};
  EXPECT_TRUE(
      refuses([&] { summarize(workload_of({1, 3, 3}, {{pool}, {spec::Flatten{}}})); }, {"ceil_mode"}));
  EXPECT_TRUE(refuses([] { summarize(workload_of({4}, {{spec::LayerNorm{{.bias = false}}}})); }, {"bias"}));
}

TEST(Adaptation, RefusesAWorkloadThatLacksTheLayer) {
  const Workload headless = workload_of({4}, {{spec::Linear{2}}, {spec::LayerNorm{}}});
  EXPECT_EQ(head_name(headless), std::nullopt);
  EXPECT_TRUE(refuses([&] { Adaptation{.outputs = 3}.apply_to(headless); }, {"small", "not a linear one"}));
  EXPECT_TRUE(
      refuses([&] { Adaptation{.embedding = Shape{9, 2}}.apply_to(headless); }, {"not an embedding"}));
}

TEST(Adaptation, RefusesDamagedMetadata) {
  EXPECT_TRUE(refuses([] { Adaptation::from_metadata({{"plumb_adaptation", R"({"outputs": "x"})"}}); },
                      {"plumb_adaptation is damaged"}));
}

class TrainedWeights : public ScratchTest {
 protected:
  SavedWeights saved() const {
    write_tensor_file(folder / "model",
                      {model_.state_dict(), SavedWeights::metadata_for(data_.encoding, adaptation_)});
    return SavedWeights::read(folder / "model");
  }

  const Data data_ = data_of(6, {"a", "b", "c"});
  const Adaptation adaptation_ = Adaptation::between(classifier(), data_);
  const Sequential model_ = build_model(adaptation_.apply_to(classifier()), 1);
};

TEST_F(TrainedWeights, RebuildTheModelFromTheWorkloadAsItWasWritten) {
  const SavedWeights weights = saved();
  EXPECT_EQ(weights.encoding.classes, data_.encoding.classes);
  const Sequential rebuilt = build_model(weights.adaptation.apply_to(classifier()), 2);
  weights.load_into(rebuilt);
  for (const auto& [name, tensor] : model_.state_dict())
    EXPECT_TRUE(holds(rebuilt.state_dict().at(name), values_of(tensor))) << name;
  EXPECT_TRUE(refuses([&] { weights.load_into(build_model(classifier(), 2)); }, {weights.path.string()}));
}

TEST_F(TrainedWeights, KeepTheirOutputsForDataThatShowsFewerClasses) {
  EXPECT_EQ(saved().adaptation_for(classifier(), data_of(6, {"a", "b"})).outputs, 3);
}

TEST_F(TrainedWeights, NeedAnotherHeadToTrainOnOtherClasses) {
  const auto needs_another = [&](const Data& data) {
    return saved().has_other_head(Adaptation::between(classifier(), data).apply_to(classifier()), data);
  };
  EXPECT_FALSE(needs_another(data_));
  EXPECT_TRUE(needs_another(data_of(6, {"a", "b"})));
  EXPECT_TRUE(needs_another(data_of(6, {"x", "y", "z"})));
}

}  // namespace
}  // namespace plumb::test
