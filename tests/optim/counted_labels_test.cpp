#include "plumb/plumb.h"
#include "support/tensors.h"

// With ignored labels or class weights, the loss of several batches is that of one batch of all their rows.

namespace plumb::test {
namespace {

class CountedLabels : public ::testing::Test {
 protected:
  std::unique_ptr<Batches> in_batches_of(int64_t rows) const {
    return evaluation_batches(tensor_dataset(logits_, labels_), rows);
  }

  TrainingStep standing_still(const LossFunction& loss) const {
    return {device_, model_, loss, SGD(model_.parameters(), {.lr = 0})};
  }

  std::map<std::string, LossFunction> losses() const {
    return {
        {"plain", cross_entropy},
        {"weighted", CrossEntropyLoss({.weight = floats({3}, {1, 5, 0.5}), .label_smoothing = 0.1})},
        {"scaled", [](const Tensor& y, const Tensor& labels) { return 2 * cross_entropy(y, labels) + 1; }}};
  }

  std::shared_ptr<Device> device_ = cpu_device({.threads = 1});
  Linear model_{3, 3};
  Tensor logits_ = sin(counting({7, 3})) * 3;
  /// The first batch of two has none that counts.
  Tensor labels_ = integers({7}, {-100, -100, 2, 1, -100, 0, 1});
};

TEST_F(CountedLabels, EvaluateAndFitWeighEachBatchByThem) {
  for (const auto& [name, loss] : losses()) {
    const double whole = loss(model_(logits_, Mode::eval), labels_).item();
    EvaluationStep scoring(device_, model_, loss);
    EXPECT_NEAR(evaluate(scoring, *in_batches_of(2)).loss, whole, 1e-5) << name;
    TrainingStep training = standing_still(loss);
    // The longer run passes the step at which the sums move to the host.
    for (const int64_t epochs : {1, 260})
      EXPECT_NEAR(fit(training, *in_batches_of(2), {.epochs = epochs, .report_seconds = 0}).loss, whole, 1e-5)
          << name;
  }
}

TEST_F(CountedLabels, AResumedEpochKeepsItsSums) {
  TrainingStep first = standing_still(cross_entropy);
  const Progress stopped = fit(first, *in_batches_of(2), {.steps = 2});
  TrainingStep second = standing_still(cross_entropy);
  second.load_state(first.state());
  EXPECT_NEAR(fit(second, *in_batches_of(2), {.start = stopped}).loss,
              cross_entropy(model_(logits_, Mode::eval), labels_).item(), 1e-5);
}

TEST_F(CountedLabels, AccuracyLeavesOutThoseIgnored) {
  logits_ = floats({4, 2}, {1, 0, 1, 0, 0, 1, 1, 0});
  const Lambda same([](const Tensor& x) { return x; });
  for (const int64_t ignored : {-100, 0}) {
    labels_ = integers({4}, {ignored, ignored, 1, 1});
    EvaluationStep step(device_, same, CrossEntropyLoss({.ignore_index = ignored}));
    const Evaluation result = evaluate(step, *in_batches_of(2));
    EXPECT_EQ(result.accuracy, 0.5);
    EXPECT_EQ(result.samples, 4);
  }
}

TEST_F(CountedLabels, CrossEntropyIsStillAFunctionValue) {
  Tensor (*const pointer)(const TensorArg&, const Tensor&) = cross_entropy;
  const LossFunction chosen = labels_.dtype() == DType::int64 ? cross_entropy : mse;
  EXPECT_EQ(pointer(logits_, labels_).item(), chosen(logits_, labels_).item());
}

}  // namespace
}  // namespace plumb::test
