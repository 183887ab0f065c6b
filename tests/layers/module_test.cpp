#include <gmock/gmock.h>

#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;

std::vector<std::string> typed_names(const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : module.state_dict()) names.push_back(name + " " + tensor.type().text());
  return names;
}

TensorMap copy_of_state(const Module& module) {
  TensorMap state = module.state_dict();
  for (auto& [name, tensor] : state) tensor = tensor.clone();
  return state;
}

TEST(Module, HasPyTorchsNamesAndLayouts) {
  const Sequential model(Conv2d(4, 6, {.kernel = {3, 2}, .groups = 2}), ReLU(), BatchNorm(6),
                         Linear(5, 7, {.bias = false}), LayerNorm(7), Embedding(9, 2));
  EXPECT_THAT(
      typed_names(model),
      UnorderedElementsAre("0.weight float32[6, 2, 3, 2]", "0.bias float32[6]", "2.weight float32[6]",
                           "2.bias float32[6]", "2.running_mean float32[6]", "2.running_var float32[6]",
                           "2.num_batches_tracked int64[]", "3.weight float32[7, 5]", "4.weight float32[7]",
                           "4.bias float32[7]", "5.weight float32[9, 2]"));
  EXPECT_THAT(model.parameters(), SizeIs(8));
}

TEST(Module, RecurrentLayersHavePyTorchsNamesAndLayouts) {
  EXPECT_THAT(typed_names(LSTM(3, 2)),
              UnorderedElementsAre("weight_ih_l0 float32[8, 3]", "weight_hh_l0 float32[8, 2]",
                                   "bias_ih_l0 float32[8]", "bias_hh_l0 float32[8]"));
  EXPECT_THAT(typed_names(GRU(3, 2, {.bidirectional = true})),
              AllOf(SizeIs(8), Contains("weight_hh_l0_reverse float32[6, 2]")));
}

TEST(Module, NamesByPositionUnlessNamed) {
  const auto dense = [] { return Linear(2, 2, {.bias = false}); };
  const Sequential model(ReLU(), Residual{Sequential(dense()), Sequential(dense())},
                         Concat(Sequential(), Sequential(dense(), Named("deep.one", dense()))),
                         Named("block", Residual(Sequential(dense(), Named("own", dense())))));
  std::vector<std::string> names;
  for (const NamedTensor& parameter : model.named_parameters()) names.push_back(parameter.name);
  EXPECT_THAT(names, ElementsAre("1.body.0.weight", "1.shortcut.0.weight", "2.branches.1.0.weight",
                                 "deep.one.weight", "block.body.0.weight", "own.weight"));
}

TEST(Module, ASharedLayerIsTrainedOnceAndSavedUnderBothNames) {
  const Linear shared(2, 2);
  const Sequential model(shared, shared);
  EXPECT_THAT(model.parameters(), SizeIs(2));
  EXPECT_THAT(model.state_dict(), SizeIs(4));
}

TEST(Module, RefusesTwoTensorsWithOneName) {
  const Sequential model(Named("1", Linear(2, 2)), Linear(2, 2));
  EXPECT_THAT([&] { model.state_dict(); }, ThrowsMessage<InputError>(HasSubstr("\"1.weight\"")));
}

TEST(LoadStateDict, OverwritesInPlaceAndConvertsFloat64) {
  const Conv2d conv(2, 1, {.kernel = {1, 2}, .bias = false});
  const Tensor weight = conv.parameters()[0];
  conv.load_state_dict({{"weight", Tensor::from<double>({1, 2, 1, 2}, {1, 2, 3, 4})}});
  EXPECT_THAT(weight.to_vector(), ElementsAre(1, 2, 3, 4));
}

TEST(LoadStateDict, TakesATiedWeightUnderAnyOfItsNames) {
  const Linear shared(1, 2, {.bias = false});
  const Sequential tied(shared, shared);
  const Tensor first = Tensor::from<float>({2, 1}, {1, 2}), second = Tensor::from<float>({2, 1}, {3, 4});
  tied.load_state_dict({{"0.weight", first}});
  EXPECT_THAT(tied.state_dict().at("1.weight").to_vector(), ElementsAre(1, 2));
  tied.load_state_dict({{"1.weight", second}});
  EXPECT_THAT(tied.state_dict().at("0.weight").to_vector(), ElementsAre(3, 4));
  shared.load_state_dict({{"weight", first}, {"head.weight", first}});
  EXPECT_THAT(shared.state_dict().at("weight").to_vector(), ElementsAre(1, 2));

  EXPECT_THAT([&] { tied.load_state_dict({}); },
              ThrowsMessage<InputError>(HasSubstr("missing: 0.weight, 1.weight")));
  const TensorMap untied{{"weight", first}, {"head.weight", second}};
  EXPECT_THAT([&] { shared.load_state_dict(untied); },
              ThrowsMessage<InputError>(HasSubstr("not in the model: head.weight")));
}

TEST(LoadStateDict, TakesTheCounterInAnyFormOrNotAtAll) {
  const BatchNorm norm(2);
  const Tensor counter = norm.state_dict().at("num_batches_tracked");
  TensorMap state = copy_of_state(norm);
  state["num_batches_tracked"] = Tensor::full({1}, 7);
  norm.load_state_dict(state);
  EXPECT_EQ(counter.item(), 7);
  state.erase("num_batches_tracked");
  norm.load_state_dict(state);
  EXPECT_EQ(counter.item(), 7);
}

TEST(LoadStateDict, ReportsEveryProblemAndChangesNothing) {
  const Sequential model(Linear(2, 3), Linear(3, 4));
  const std::vector<float> before = model.parameters()[0].to_vector();
  const TensorMap state{{"0.weight", Tensor::zeros({3, 2})},
                        {"0.bias", Tensor::zeros({3}, DType::int64)},
                        {"1.weight", Tensor::zeros({3, 4})},
                        {"extra", Tensor::zeros({1})}};
  EXPECT_THAT(
      [&] { model.load_state_dict(state); },
      ThrowsMessage<InputError>(AllOf(HasSubstr("missing: 1.bias"), HasSubstr("not in the model: extra"),
                                      HasSubstr("0.bias is int64[3] but must be float32[3]"),
                                      HasSubstr("1.weight is float32[3, 4] but must be float32[4, 3]"))));
  EXPECT_EQ(model.parameters()[0].to_vector(), before);
}

}  // namespace
}  // namespace plumb
