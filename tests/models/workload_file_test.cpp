#include "plumb/models/workload_file.h"

#include <gmock/gmock.h>

#include "plumb/core/files.h"
#include "plumb/models/build.h"

namespace plumb {
namespace {

using namespace ::testing;

// Every layer type and key, with no value at its default, exactly as to_json() writes it.
const std::string images = R"({
  "name": "a \"quoted\" café",
  "input": [2, 9, 8],
  "layers": [
    {"type": "conv2d", "name": "stem", "channels": 4, "kernel": [3, 1], "stride": [1, 2], "padding": [2, 0], "dilation": 2, "groups": 2, "bias": false},
    {"type": "residual", "body": [
      {"type": "batch_norm", "momentum": 0.25, "eps": 0.001},
      {"type": "layer_norm", "name": "block.norm", "eps": 1e-07}
    ], "shortcut": [
      {"type": "linear", "features": 4, "bias": false}
    ]},
    {"type": "concat", "name": "mix", "branches": [
      [
        {"type": "max_pool2d", "kernel": 3, "stride": 1, "padding": 1}
      ],
      [],
      [
        {"type": "tanh"},
        {"type": "batch_norm", "momentum": 1.0, "eps": 0.5}
      ]
    ]},
    {"type": "avg_pool2d", "kernel": [3, 2], "stride": [3, 2], "padding": 0},
    {"type": "relu"},
    {"type": "sigmoid"},
    {"type": "global_avg_pool"},
    {"type": "dropout", "rate": 0.3},
    {"type": "flatten"}
  ],
  "loss": "cross_entropy",
  "optimizer": {"type": "rmsprop", "lr": 0.1, "alpha": 0.9, "eps": 1e-06, "weight_decay": 0.2, "momentum": 0.3, "centered": true, "maximize": true},
  "batch": 7,
  "init": "glorot_normal",
  "clip_norm": 2.5,
  "schedule": {"type": "one_cycle", "warmup_steps": 3, "total_steps": 50, "pct_start": 0.4, "div_factor": 10.0, "final_div_factor": 100.0},
  "resize": {"filter": "bicubic", "crop": 0.875},
  "pixel_range": [16, 4095],
  "augment": {"crop": 4, "flip": true},
  "normalize": {"mean": [0.5, 0.25], "std": [0.2, 0.1]}
}
)";

const std::string texts = R"({
  "name": "texts",
  "input": [6],
  "layers": [
    {"type": "embedding", "vocabulary": 11, "features": 3},
    {"type": "lstm", "hidden": 4, "output": "sequence", "bidirectional": true},
    {"type": "gru", "hidden": 5, "output": "last", "bidirectional": false}
  ],
  "loss": "mse",
  "optimizer": {"type": "adamw", "lr": 0.002, "betas": [0.8, 0.9], "eps": 1e-07, "weight_decay": 0.1, "amsgrad": true, "maximize": true},
  "batch": 3,
  "schedule": {"type": "step", "warmup_steps": 0, "step_size": 5, "gamma": 0.5}
}
)";

std::string file_with(const std::string& layers, const std::string& more = "",
                      const std::string& input = "[3, 8, 8]") {
  return R"({"input": )" + input + R"(, "loss": "mse", "layers": [)" + layers + "]" +
         (more.empty() ? "" : ", ") + more + "}";
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

void expect_refused(const std::string& json, const std::string& cause) {
  EXPECT_THAT([&] { parse_workload(json, "my dir/w.json"); },
              ThrowsMessage<InputError>(AllOf(StartsWith("my dir/w.json: "), HasSubstr(cause),
                                              Not(HasSubstr("\n")), SizeIs(Lt(400)))))
      << json.substr(0, 300);
}

const std::string relu_layer = R"({"type": "relu"})";

TEST(WorkloadFile, ReadsBackEveryKey) {
  EXPECT_EQ(to_json(parse_workload(images, "w.json")), images);
  EXPECT_EQ(to_json(parse_workload(texts, "w.json")), texts);
}

TEST(WorkloadFile, FillsInDefaults) {
  const std::string json = to_json(parse_workload(
      file_with(R"({"type": "conv2d", "channels": 64.0, "kernel": 3e0}, {"kernel": 2, "type": "max_pool2d"})",
                R"("optimizer": {"type": "sgd"})"),
      "dir/mine.json"));
  EXPECT_THAT(json, HasSubstr(R"("name": "mine")"));
  EXPECT_THAT(
      json,
      HasSubstr(
          R"("channels": 64, "kernel": 3, "stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": true)"));
  EXPECT_THAT(json, HasSubstr(R"("kernel": 2, "stride": 2, "padding": 0)"));
  EXPECT_THAT(
      json,
      HasSubstr(R"("lr": 0.001, "momentum": 0.0, "dampening": 0.0, "weight_decay": 0.0, "nesterov": false)"));
  EXPECT_THAT(json, EndsWith("\"batch\": 64\n}\n"));
}

TEST(WorkloadFile, TakesAByteOrderMarkAndWindowsLineEnds) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char c : texts) saved += c == '\n' ? std::string("\r\n") : std::string(1, c);
  const std::string path = TempDir() + "plumb saved workload.json";
  write_file(path, saved);
  EXPECT_EQ(to_json(load_workload(path)), texts);
  std::filesystem::remove(path);
  EXPECT_THROW(load_workload(TempDir()), InputError);
}

TEST(WorkloadFile, SummaryAndModelAgreeOnNamesAndShapes) {
  const Workload workload = parse_workload(images, "w.json");
  std::vector<std::string> rows, parameters;
  for (const LayerSummary& layer : summarize(workload).layers) {
    rows.push_back(std::string(layer.depth, ' ') + layer.name + layer.output.text() +
                   std::to_string(layer.parameters));
  }
  EXPECT_THAT(rows,
              ElementsAre("stem[4, 9, 4]12", "1[4, 9, 4]0", " 1.body.0[4, 9, 4]8", " block.norm[4, 9, 4]8",
                          " 1.shortcut.0[4, 9, 4]16", "mix[12, 9, 4]0", " mix.branches.0.0[4, 9, 4]0",
                          " mix.branches.2.0[4, 9, 4]0", " mix.branches.2.1[4, 9, 4]8", "3[12, 3, 2]0",
                          "4[12, 3, 2]0", "5[12, 3, 2]0", "6[12]0", "7[12]0", "8[12]0"));
  const Sequential model = build_model(workload, 1);
  for (const NamedTensor& parameter : model.named_parameters()) parameters.push_back(parameter.name);
  EXPECT_THAT(parameters, ElementsAre("stem.weight", "1.body.0.weight", "1.body.0.bias", "block.norm.weight",
                                      "block.norm.bias", "1.shortcut.0.weight", "mix.branches.2.1.weight",
                                      "mix.branches.2.1.bias"));
  EXPECT_EQ(model(Tensor::zeros({2, 2, 9, 8}), Mode::train).shape(), (Shape{2, 12}));
}

TEST(WorkloadFile, ReadsWhatWindowsEditorsSave) {
  std::string crlf, utf16 = "\xFF\xFE";
  for (const char c : texts) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  for (const char c : crlf) utf16 += {c, '\0'};
  const std::string clean = to_json(parse_workload(texts, "a.json"));
  for (const std::string& saved : {crlf, "\uFEFF" + crlf, utf16})
    EXPECT_EQ(to_json(parse_workload(saved, "a.json")), clean);
}

TEST(WorkloadFile, NamesTheUsualSlips) {
  expect_refused("{\n  // mine\n}", "line 2, column 3: remove the comment");
  expect_refused(R"({"batch": 1 /* mine */})", "remove the comment");
  expect_refused("{\"input\": [1, 2,\r\n]}", "remove the comma");
  expect_refused(R"({"batch": 1, })", "remove the comma");
  for (const char* quoted : {"{“batch”: 1}", "{'batch': 1}", "{\x93name\x94: 1}", "{\"batch”: 1\n}"})
    expect_refused(quoted, "straight double quotes");
  for (const char* number : {R"({"clip_norm": 0,05})", R"({"batch": 1,280})"})
    expect_refused(number, "decimal point");
  expect_refused("{\u00A0}", "no-break space");
  expect_refused(R"({"bias": False})", "lower case");
}

TEST(WorkloadFile, RefusesWhatIsNotJson) {
  for (size_t size = 0; size + 1 < texts.size(); ++size) expect_refused(texts.substr(0, size), "line");
  expect_refused(texts.substr(0, 100), "cut off");
  expect_refused(texts + "}", "not valid JSON: parse error at line 14");
  expect_refused(texts + '\0', "zero bytes");
  expect_refused("[]", "expected an object");
  expect_refused(file_with(relu_layer, R"("batch": 1e999)"), "1e999");
  expect_refused("\"" + std::string(100'000, 'a'), "cut off");
}

TEST(WorkloadFile, RefusesWrongKeys) {
  expect_refused(file_with(relu_layer, R"("epochs": 3)"),
                 R"(unknown key "epochs"; the keys here are name, graph, input)");
  expect_refused(
      file_with(R"({"type": "linear", "feature": 3})"),
      R"(layer "0" (linear): unknown key "feature"; the keys here are name, type, features, bias)");
  expect_refused(file_with(R"({"type": "residual", "body": [{"type": "linear"}]})"),
                 R"(layer "0.body.0" (linear): "features" is missing)");
  expect_refused(file_with(R"({"type": "dropout", "name": "d", "rate": 0, "rate": 0})"),
                 R"(layer "d" (dropout): "rate" is given twice)");
  expect_refused(file_with("{}"), R"(layer "0": "type" is missing)");
  expect_refused(R"({"input": [1], "loss": "mse"})", R"("layers" is missing)");
  expect_refused(file_with(relu_layer, R"("optimizer": {"type": "adam", "momentum": 0.9})"),
                 R"("optimizer": unknown key "momentum")");
  expect_refused(file_with(relu_layer, R"("schedule": {"type": "cosine", "gamma": 0.9})"),
                 R"("schedule": unknown key "gamma")");
}

TEST(WorkloadFile, RefusesWrongValues) {
  for (const std::string value : {"0", "-1", "2.5", "\"3\"", "true", "null", "1e+30"}) {
    expect_refused(file_with(R"({"type": "linear", "features": )" + value + "}"),
                   R"("features" must be a whole number from 1 to 2147483647, not )" + value);
  }
  expect_refused(file_with(R"({"type": "conv"})"), R"("type" must be one of linear, conv2d, )");
  expect_refused(file_with(R"({"type": "dropout", "rate": 20})"), "a number from 0 to 1, not 20");
  expect_refused(file_with(R"({"type": "linear", "features": 1, "bias": 0})"), "true or false");
  expect_refused(file_with(R"({"type": "max_pool2d", "kernel": [2]})"), "[height, width], not a list of 1");
  expect_refused(file_with(R"({"type": "concat", "branches": [{"type": "relu"}]})"), "a list of lists");
  expect_refused(file_with(R"({"type": "concat", "branches": []})"), "1 to 10000 branches");
  expect_refused(file_with(""), "at least one layer");
  expect_refused(file_with(relu_layer, "", "[1, 3, 8, 8]"), R"("input" must be [features])");
  expect_refused(file_with(relu_layer, R"("init": "xavier")"), "glorot_uniform");
  expect_refused(file_with(relu_layer, R"("optimizer": {"type": "sgd", "lr": -1})"),
                 R"("optimizer": "lr" must be)");
  expect_refused(file_with(relu_layer, R"("clip_norm": 0)"), R"("clip_norm" must be above 0)");
  expect_refused(
      file_with(relu_layer, R"("schedule": {"type": "cosine", "warmup_steps": 5, "total_steps": 5})"),
      R"("schedule": total_steps)");
  expect_refused(file_with(relu_layer, R"("normalize": {"mean": [0, 0], "std": [1]})"),
                 "each of the 3 channels");
  expect_refused(file_with(relu_layer, R"("resize": {"crop": 224})"), R"("crop" is the share that is kept)");
  expect_refused(file_with(relu_layer, R"("resize": {"filter": "cubic"})"), "one of bilinear, bicubic");
  expect_refused(file_with(relu_layer, R"("pixel_range": [9, 9])"), "[black, white], rising");
  expect_refused(file_with(relu_layer, R"("normalize": {"mean": [0], "std": [0]})"),
                 R"("std" must be above 0)");
  expect_refused(file_with(relu_layer, R"("augment": {"crop": 32})"), "from 0 to 8");
  expect_refused(file_with(relu_layer, R"("augment": {"flip": true})", "[4]"),
                 R"("augment" is for an input of)");
}

TEST(WorkloadFile, RefusesShapesThatDoNotFit) {
  const std::string embedding = R"({"type": "embedding", "vocabulary": 5, "features": 2})";
  const std::string pool = R"({"type": "max_pool2d", "kernel": 2})";
  expect_refused(file_with(repeated(pool + ",", 3) + pool),
                 R"(layer "3" (max_pool2d): pooling of [1, 3, 1, 1]: the window spans 2x2)");
  expect_refused(file_with(R"({"type": "conv2d", "channels": 4, "kernel": 1, "groups": 2})"), "groups is 2");
  expect_refused(file_with(pool, "", "[5]"), "must be [channels, height, width], but is [5]");
  expect_refused(file_with(R"({"type": "lstm", "hidden": 2}, {"type": "gru", "hidden": 2})", "", "[5, 3]"),
                 R"(layer "1" (gru): its input must be [time, features])");
  expect_refused(file_with(R"({"type": "batch_norm"})", "", "[5, 3]"), "but is [5, 3]");
  expect_refused(file_with(relu_layer + "," + embedding, "", "[5]"), "it must come first");
  expect_refused(file_with(R"({"type": "residual", "body": [)" + embedding + "]}", "", "[5]"),
                 "through an embedding first");
  expect_refused(file_with(R"({"type": "residual", "body": [)" + pool + "]}"),
                 R"(layer "0" (residual): its body gives [3, 4, 4] and its shortcut [3, 8, 8])");
  expect_refused(file_with(R"({"type": "concat", "branches": [[], [)" + pool + "]]}"),
                 "branch 1 gives [3, 4, 4]");
  expect_refused(R"({"input": [3, 8, 8], "layers": [{"type": "relu"}], "loss": "cross_entropy"})",
                 R"(layer "0" (relu) gives [3, 8, 8], but the loss cross_entropy needs [classes])");
}

TEST(WorkloadFile, RefusesNamesThatClash) {
  const auto two = [](const std::string& first, const std::string& second) {
    return file_with(R"({"type": "batch_norm", "name": ")" + first + R"("}, {"type": "layer_norm")" +
                     (second.empty() ? "" : R"(, "name": ")" + second + "\"") + "}");
  };
  expect_refused(two("a", "a"), "the same name");
  expect_refused(two("1", ""), "the same name");
  expect_refused(two("a", "a.weight"), R"(a tensor of layer "a")");
  expect_refused(two("a", "grad.a"), R"(the gradients of layer "a")");
  expect_refused(two("a", "b."), "end with a dot");
  expect_refused(two("", "b"), R"("name" must be a text of 1 to 200 bytes)");
  EXPECT_NO_THROW(parse_workload(two("a", "a.norm"), "w.json"));
}

TEST(WorkloadFile, RefusesWhatIsTooLargeBeforeMakingIt) {
  expect_refused(std::string(5 << 20, ' '), "at most 4194304");
  expect_refused(std::string(1 << 20, '['), "nested at most 100 deep");
  expect_refused(file_with(repeated(relu_layer + ",", 10'000) + relu_layer), "at most 10000 layers");
  expect_refused(file_with(R"({"type": "linear", "features": 1e6})", "", "[1e6]"),
                 "1000001000000 parameters");
  expect_refused(file_with(R"({"type": "lstm", "hidden": 2147483647})", "", "[2, 2]"), R"(layer "0" (lstm))");
  expect_refused(file_with(relu_layer, "", "[2e9, 2e9, 2e9]"), R"("input")");
}

}  // namespace
}  // namespace plumb
