#include <numeric>

#include "kernels/devices_under_test.h"
#include "kernels/without_allocation.h"
#include "plumb/core/compile.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"
#include "verify/case_check.h"

namespace plumb::test {
namespace {

using verify::all_cases;
using verify::Case;
using verify::Input;
using verify::Trial;

class OpCase : public ::testing::TestWithParam<Case> {
  void TearDown() override {
    const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
    if (HasFailure()) fmt::print("Repeat with --gtest_filter={}.{}\n", test.test_suite_name(), test.name());
  }
};

/// Takes one step from the state as it was drawn. Returns the results, then the state.
Tensors outcome(Step& step, const Trial& trial) {
  trial.reset();
  Tensors tensors = step.run(trial.arguments());
  for (const Tensor& state : trial.state()) {
    if (state.defined()) tensors.push_back(state.clone());
  }
  return tensors;
}

TEST_P(OpCase, EveryKernelMatchesTheReference) {
  verify::CaseCheck check(GetParam(), Precision::fp32);
  for (const NamedDevice& named : devices_under_test()) {
    WithoutAllocation device(named.device);
    ASSERT_THAT(check.on(device).failures, ::testing::IsEmpty()) << "on " << named;
  }
}

TEST_P(OpCase, EveryKernelMatchesTheReferenceInOtherPrecisions) {
  // The pure precisions differ only in how weights are stored, which the cases set for themselves.
  for (const Precision precision : {Precision::tf32, Precision::mixed_bf16, Precision::mixed_fp16}) {
    verify::CaseCheck check(GetParam(), precision);
    for (const NamedDevice& named : devices_under_test()) {
      // Only the tuned path's bfloat16 has kernels of its own. Otherwise the first two devices stand for all.
      const bool has_own_kernels = precision == Precision::mixed_bf16 && named.name.starts_with("tuned");
      if (&named >= &devices_under_test()[2] && !has_own_kernels) continue;
      WithoutAllocation device(named.device);
      ASSERT_THAT(check.on(device).failures, ::testing::IsEmpty()) << name_of(precision) << " on " << named;
    }
  }
}

TEST_P(OpCase, StepMatchesTheReferenceAndRepeatsItsBits) {
  // Errors add up along a chain of kernels. Inputs are of size 1, which sets a floor for results that cancel.
  constexpr double relative_tolerance = 3e-5;
  const Trial trial(GetParam(), DType::float32);
  Step reference(reference_device(), trial.forward_and_backward());
  std::vector<std::vector<double>> expected;
  for (const Tensor& tensor : outcome(reference, trial)) expected.push_back(values_of(tensor));

  for (const NamedDevice& named : devices_under_test()) {
    Step step(named.device, trial.forward_and_backward());
    const Tensors first = outcome(step, trial);
    const Tensors second = outcome(step, trial);
    for (size_t index = 0; index < expected.size(); ++index) {
      SCOPED_TRACE(fmt::format("result {} on {}", index, named.name));
      const double norm = is_floating(first[index].dtype()) ? std::max(1.0, max_norm(expected[index])) : 0;
      // A 16-bit weight may round to its neighbour.
      const double tolerance = is_half(first[index].dtype()) ? 0x1p-7 : relative_tolerance;
      ASSERT_TRUE(holds(first[index], expected[index], tolerance * norm))
          << step.plan(trial.arguments()).text();
      ASSERT_TRUE(same_bits(first[index], second[index]));
    }
  }
}

std::string name_of_case(const ::testing::TestParamInfo<Case>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(, OpCase, ::testing::ValuesIn(all_cases()), name_of_case);

class GradientCase : public OpCase {};

std::vector<Case> gradient_cases() {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [](const Case& row) {
    const auto is_variable = [](const Input& input) { return input.role == Input::variable; };
    return std::ranges::none_of(row.inputs, is_variable);
  });
  return cases;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The slope of the probed results along `direction` in one argument, by central differences.
double measured_slope(Step& forward, const Trial& trial, size_t variable, const Tensor& direction) {
  // Far less than a trial's distance from any kink.
  constexpr double distance = 2e-7;
  const DeviceScope scope(reference_device());
  const auto results_at = [&](double offset) {
    Tensors arguments = trial.arguments();
    arguments[variable] = arguments[variable] + direction * offset;
    trial.reset();
    return forward.run(arguments);
  };
  const Tensors ahead = results_at(distance);
  const Tensors behind = results_at(-distance);
  double rise = 0;
  for (size_t index = 0; index < ahead.size(); ++index) {
    rise += dot(values_of(ahead[index] - behind[index]), values_of(Trial::probe(index, ahead[index].type())));
  }
  return rise / (2 * distance);
}

TEST_P(GradientCase, MatchesFiniteDifferences) {
  const Trial trial(GetParam(), DType::float64);
  Step forward(reference_device(), trial.forward());
  Step both(reference_device(), trial.forward_and_backward());
  const Tensors results = both.run(trial.arguments());
  const Tensor* gradient = &results[results.size() - trial.variables().size()];
  Random random(77);
  for (const size_t variable : trial.variables()) {
    const Tensor direction = random_normal<double>(gradient->shape(), random);
    const std::vector<double> slopes = values_of(*gradient++);
    EXPECT_NEAR(dot(slopes, values_of(direction)), measured_slope(forward, trial, variable, direction),
                1e-6 * std::max(1.0, std::sqrt(dot(slopes, slopes))))
        << "by input " << variable;
  }
}

INSTANTIATE_TEST_SUITE_P(, GradientCase, ::testing::ValuesIn(gradient_cases()), name_of_case);

}  // namespace
}  // namespace plumb::test
