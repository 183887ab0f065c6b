#include "plumb/models/catalogue.h"

#include <gmock/gmock.h>

#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"

namespace plumb {
namespace {

using namespace ::testing;

TEST(Catalogue, HasThePublishedParameterCounts) {
  std::vector<std::pair<std::string, int64_t>> counts;
  for (const CatalogueEntry& entry : catalogue()) {
    counts.emplace_back(entry.workload.name, summarize(entry.workload).parameters);
  }
  EXPECT_EQ(
      counts,
      (decltype(counts){
          {"cnn-mnist", 34'826},       {"vgg16", 14'724'042},           {"resnet18", 11'173'962},
          {"lstm-imdb", 2'692'354},    {"mlp-simple", 235'146},         {"mlp-complex", 3'065'610},
          {"cnn-simple", 290'218},     {"cnn-complex", 476'042},        {"lstm-simple", 4'177},
          {"lstm-complex", 2'090'433}, {"mlp-mnist", 109'386},          {"vgg-cifar", 8'818'250},
          {"lstm-glove", 92'418},      {"cnn-rosetta", 3'441'592},      {"gru-imdb", 3'818'302},
          {"alexnet", 61'100'840},     {"vgg16-imagenet", 138'357'544}, {"resnet18-imagenet", 11'689'512},
          {"resnet50", 25'557'032},    {"inception-v3", 23'834'568}}));
}

TEST(Catalogue, EachModelIsBuiltAsSummarized) {
  for (const CatalogueEntry& entry : catalogue()) {
    SCOPED_TRACE(entry.workload.name);
    const Summary summary = summarize(entry.workload);
    // Drawing that many weights takes seconds. The parity tests build those models.
    if (summary.parameters > 30'000'000) continue;
    const Sequential model = build_model(entry.workload, 1);
    int64_t parameters = 0;
    for (const Tensor& parameter : model.parameters()) parameters += parameter.shape().count();
    EXPECT_EQ(parameters, summary.parameters);

    const Graph graph = trace([&](const Tensors& in) { return Tensors{model(in[0], Mode::train)}; },
                              {summary.format.input_type(2)});
    EXPECT_EQ(graph.outputs[0].shape, (Shape{2, summary.layers.back().output[0]}));
  }
}

TEST(Catalogue, EachWorkloadReadsBackAsWritten) {
  for (const CatalogueEntry& entry : catalogue()) {
    const std::string json = to_json(load_workload(entry.workload.name));
    const Workload again = parse_workload(json, "w.json");
    EXPECT_EQ(to_json(again), json);
    EXPECT_EQ(summarize(again).parameters, summarize(entry.workload).parameters);
  }
}

TEST(Catalogue, SaysWhatDataEachKindOfModelNeeds) {
  const auto format = [](const std::string& name) {
    const SampleFormat needed = data_options(load_workload(name)).format;
    return std::tuple(needed.input, needed.vocabulary, needed.classes, needed.target);
  };
  EXPECT_THAT(format("cnn-mnist"), FieldsAre(Eq(Shape{1, 28, 28}), 0, 10, _));
  EXPECT_THAT(format("gru-imdb"), FieldsAre(Eq(Shape{150}), 30'000, 2, _));
  EXPECT_THAT(format("lstm-simple"), FieldsAre(Eq(Shape{144, 11}), 0, 0, Eq(Shape{1})));
}

TEST(Catalogue, AnUnknownNameGetsTheKnownOnes) {
  EXPECT_THAT([] { load_workload("vgg61"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("\"vgg61\""), HasSubstr("vgg16, resnet18"))));
}

}  // namespace
}  // namespace plumb
