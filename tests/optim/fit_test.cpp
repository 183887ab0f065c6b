#include "plumb/optim/fit.h"

#include <cmath>
#include <gmock/gmock.h>

#include "optim/points.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;

constexpr double never = 1e9;

Layer identity_linear() {
  const Linear linear(2, 2, {.bias = false});
  linear.load_state_dict({{"weight", Tensor::from<float>({2, 2}, {1, 0, 0, 1})}});
  return linear;
}

class Fit : public Test {
 protected:
  Fit() { default_random() = Random(1); }

  TrainingStep sgd_step(const Layer& model, double lr) {
    return {device_, model, cross_entropy, SGD(model.parameters(), {.lr = lr})};
  }

  Evaluation score(const Layer& model, std::shared_ptr<const Dataset> data, int64_t batch) {
    EvaluationStep step(device_, model, cross_entropy);
    return evaluate(step, *evaluation_batches(std::move(data), batch), {.keep_predictions = true});
  }

  std::shared_ptr<Device> device_ = cpu_device({.threads = 1});
};

TEST_F(Fit, Learns) {
  const Linear model(2, 2);
  TrainingStep step = sgd_step(model, 1);
  const auto data = Points::spaced(20);
  EXPECT_LT(fit(step, *training_batches(data, 5, 1), {.epochs = 50}).loss, 0.15);
  EXPECT_EQ(score(model, data, 8).accuracy, 1);
}

TEST_F(Fit, ReportsAtTheEndOfEachEpochAndOfTheRun) {
  TrainingStep step = sgd_step(Linear(2, 2), 0.1);
  std::vector<Progress> reports;
  fit(step, *training_batches(Points::spaced(10), 4, 1),
      {.steps = 7,
       .on_progress = [&](const Progress& now) { reports.push_back(now); },
       .report_seconds = never});
  EXPECT_THAT(reports,
              ElementsAre(FieldsAre(3, 7, 1, true, _, 10, 0, 10), FieldsAre(6, 7, 2, true, _, 20, 0, 10),
                          FieldsAre(7, 7, 3, true, _, 24, 0, 4)));
}

TEST_F(Fit, TheLossIsTheEpochsMeanOverSamplesHoweverOftenItIsRead) {
  const Linear model(2, 2);
  TrainingStep step = sgd_step(model, 0);
  const auto data = Points::spaced(10);
  const auto batches = training_batches(data, 4, 1);
  const double loss = fit(step, *batches, {.epochs = 2, .report_seconds = never}).loss;
  EXPECT_NEAR(loss, score(model, data, 10).loss, 1e-6);
  EXPECT_EQ(fit(step, *batches, {.epochs = 2, .report_seconds = 0}).loss, loss);
}

TEST_F(Fit, BatchNormSurvivesALastBatchOfOneRow) {
  const Sequential model(Linear(2, 3), BatchNorm(3), Linear(3, 2));
  TrainingStep step = sgd_step(model, 0.1);
  const Progress end = fit(step, *training_batches(Points::spaced(101), 10, 1));
  EXPECT_EQ(end.step, 10);
  EXPECT_EQ(end.samples, 101);
  EXPECT_THAT(model.state_dict().at("1.running_var").to_vector(), Each(AllOf(Gt(0), Lt(1))));
}

TEST_F(Fit, NamesTheStepsInWhichTheLossBecameNonFinite) {
  const auto batches = evaluation_batches(std::make_shared<Points>(std::vector<float>{1, -1, NAN, 1}), 1);
  const auto run = [&](double report_seconds) {
    return [&, report_seconds] {
      TrainingStep step = sgd_step(Linear(2, 2), 0.1);
      fit(step, *batches, {.epochs = 3, .report_seconds = report_seconds});
    };
  };
  EXPECT_THAT(run(0), ThrowsMessage<Error>(HasSubstr("non-finite (NaN) at step 3;")));
  EXPECT_THAT(run(never), ThrowsMessage<Error>(HasSubstr("in steps 1 to 4;")));
}

TEST_F(Fit, NoticesWeightsThatTheLastStepMadeNonFinite) {
  TrainingStep step = sgd_step(identity_linear(), 1e38);
  const auto batches = evaluation_batches(std::make_shared<Points>(std::vector<float>{100}), 1);
  EXPECT_THAT([&] { fit(step, *batches); },
              ThrowsMessage<Error>(HasSubstr("\"weight\" is non-finite after step 1")));
}

TEST_F(Fit, RefusesARunOfNoOrTooManySteps) {
  const auto batches = training_batches(Points::spaced(10), 2, 1);
  EXPECT_THROW(FitOptions{.epochs = 0}.total_steps(*batches), InputError);
  EXPECT_THROW(FitOptions{.steps = 0}.total_steps(*batches), InputError);
  EXPECT_THROW(FitOptions{.epochs = INT64_MAX}.total_steps(*batches), InputError);
}

TEST_F(Fit, EvaluationWeighsEverySampleAlikeAndDropsNothing) {
  const Sequential model(identity_linear(), Dropout(0.9));
  const Evaluation result = score(model, std::make_shared<Points>(std::vector<float>{0.5, 2, -1}), 2);
  EXPECT_EQ(result.samples, 3);
  EXPECT_THAT(result.outputs.to_vector(), ElementsAre(0.5, 1, 2, 1, -1, 1));
  EXPECT_THAT(result.classes.to_vector<int64_t>(), ElementsAre(1, 0, 1));
  EXPECT_EQ(result.accuracy, 1.0 / 3);
  EXPECT_NEAR(result.loss,
              (std::log1p(std::exp(-0.5)) + std::log1p(std::exp(1)) + std::log1p(std::exp(2))) / 3, 1e-6);
}

TEST_F(Fit, RegressionHasNoAccuracy) {
  EvaluationStep step(device_, Sequential(), mse);
  const auto batches = synthetic_batches({.input = {4}, .target = {4}}, 100, 1);
  const Evaluation result = evaluate(step, *batches);
  // The difference of two standard normal values has variance 2.
  EXPECT_NEAR(result.loss, 2, 0.2);
  EXPECT_FALSE(result.accuracy || result.outputs.defined());
}

TEST_F(Fit, DetailsAreTheOutputAndTheUnclippedGradientsOfTheSameOptimiser) {
  const Layer model = identity_linear();
  const SGD sgd(model.parameters(), {.lr = 0.1}, {.clip_norm = 0.001});
  TrainingStep step(device_, model, mse, sgd);
  TrainingStep detailed = step.with_details();
  const Batch batch{Tensor::from<float>({1, 2}, {1, 2}), Tensor::zeros({1, 2})};
  const Tensors results = detailed(batch);
  ASSERT_THAT(results, SizeIs(3));
  EXPECT_EQ(results[TrainingStep::loss].item(), 2.5);
  EXPECT_THAT(results[TrainingStep::output].to_vector(), ElementsAre(1, 2));
  EXPECT_THAT(results[TrainingStep::first_gradient].to_vector(), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(step(batch), SizeIs(1));
  EXPECT_EQ(sgd.steps_taken(), 2);
}

}  // namespace
}  // namespace plumb
