#include "plumb/kernels/verify.h"

#include <cmath>
#include <cstdio>
#include <cstring>
#include <fmt/core.h>
#include <thread>
#include <unistd.h>

#include "cli/text.h"
#include "commands.h"
#include "plumb/bench/timing.h"
#include "plumb/core/row_share.h"
#include "plumb/data/batches.h"
#include "plumb/kernels/gpu_exchange.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_batches.h"

namespace plumb::cli {
namespace {

constexpr double seconds_between_lines = 2;
constexpr int64_t replays = 10;

std::string repeating_command(const SharedOptions& shared, const std::string& name) {
  return fmt::format("plumb verify{} --precision {} --kernels {} --threads {} --filter {}",
                     shared.device ? " --device " + *shared.device : "", name_of(shared.precision),
                     shared.kernels, shared.threads, name);
}

/// After an illegal address a GPU does nothing more for this process, so another takes its place.
[[noreturn]] void go_on_in_new_process(const VerifyCommandOptions& options, const SharedOptions& shared,
                                       const std::array<int64_t, 3>& so_far) {
  std::vector<std::string> words{"plumb", "verify", "--device=" + shared.device.value_or("cuda"),
                                 fmt::format("--precision={}", name_of(shared.precision)),
                                 "--kernels=" + shared.kernels};
  if (!options.filter.empty()) words.push_back("--filter=" + options.filter);
  if (options.small) words.emplace_back("--small");
  if (options.sample > 0) words.push_back(fmt::format("--sample={}", options.sample));
  words.emplace_back("--so-far");
  for (const int64_t count : so_far) words.push_back(std::to_string(count));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  fmt::print("  the GPU has stopped working, so the other cases run in a new process\n");
  std::fflush(stdout);
  execv("/proc/self/exe", arguments.data());
  throw Error(fmt::format("no new process could be started: {}", std::strerror(errno)));
}

/// Returns how many cases failed.
int64_t verify_cases(Device& device, const VerifyCommandOptions& options, const SharedOptions& shared) {
  const std::vector<int64_t> so_far = options.so_far.empty() ? std::vector<int64_t>(3) : options.so_far;
  int64_t failed = so_far[1];
  int64_t kernels = so_far[2];
  double last_line = steady_seconds();
  const auto show = [&](const CaseReport& report) {
    kernels += report.kernels;
    if (!report.failures.empty()) {
      ++failed;
      for (const std::string& failure : report.failures) fmt::print("FAILED {}: {}\n", report.name, failure);
      fmt::print("  repeat with: {}\n", repeating_command(shared, report.name));
      std::fflush(stdout);
      if (report.number < report.total && !still_works(device))
        go_on_in_new_process(options, shared, {static_cast<int64_t>(report.number), failed, kernels});
    }
    if (report.number == report.total) {
      fmt::print("{}\n{} kernels checked in {} cases, in {}: {} failed\n",
                 device.description_in(shared.precision), with_commas(kernels), report.total,
                 name_of(shared.precision), failed > 0 ? fmt::format("{} cases", failed) : "none");
    } else if (steady_seconds() - last_line >= seconds_between_lines) {
      last_line = steady_seconds();
      fmt::print(stderr, "case {}/{}  {} failed  {}\n", report.number, report.total, failed, report.name);
    }
  };
  verify_kernels(
      device,
      {shared.precision, options.filter, options.small, options.sample, static_cast<size_t>(so_far[0])},
      show);
  return failed;
}

/// NCCL refuses two ranks on one GPU, and one rank needs no MPI.
std::shared_ptr<Exchange> lone_exchange(const Device& device) {
  const auto wait_until = [](const std::function<bool()>& is_ready) {
    while (!is_ready()) std::this_thread::yield();
  };
  return gpu_exchange(device,
                      {.rank = 0, .ranks = 1, .broadcast = [](auto /*id*/) {}, .wait_until = wait_until});
}

/// Host copies of each step's loss, then of the last weights and buffers.
std::vector<NamedTensor> train_briefly(const std::shared_ptr<Device>& device, const Workload& workload,
                                       Precision precision, bool through_nccl) {
  const Layer model = build_model(workload, /*seed=*/0);
  TrainingStep step = training_step(device, workload, model, 1 + replays, precision);
  const std::shared_ptr<Exchange> exchange = through_nccl ? lone_exchange(*device) : nullptr;
  if (exchange) {
    const auto share = std::make_shared<RowShare>(exchange, NormStatistics::shared);
    share->place(0, workload.batch, workload.batch);
    step = step.on_share(share);
  }
  const auto batches = synthetic_batches(workload, /*seed=*/0);
  std::vector<NamedTensor> results;
  // The first step is eager on any device. Nothing waits until the last, as in training.
  for (int64_t taken = 0; taken <= replays; ++taken) {
    results.push_back({fmt::format("the loss of step {}", taken + 1),
                       step(batches->get(0, taken % batches->count()))[TrainingStep::loss]});
    if (Exchange::Times times; exchange) exchange->end_step(times);
  }
  if (!std::isfinite(results.back().tensor.item())) throw Error("the loss is not finite");
  for (const auto& [name, tensor] : model.state_dict()) results.push_back({name, tensor});
  for (NamedTensor& result : results) result.tensor = result.tensor.clone();
  return results;
}

void expect_same_bits(const std::vector<NamedTensor>& replayed, const std::vector<NamedTensor>& eager) {
  for (size_t index = 0; index < replayed.size(); ++index) {
    const Storage& first = *replayed[index].tensor.storage();
    if (std::memcmp(first.data(), eager[index].tensor.storage()->data(), first.bytes()) != 0)
      throw Error(fmt::format("replayed and eager steps differ, first in {}", replayed[index].name));
  }
}

/// Of the second step, which has seen the first one's sums. Later ones drift apart by rounding.
void expect_same_loss(const std::vector<NamedTensor>& summed, const std::vector<NamedTensor>& plain) {
  constexpr double tolerance = 1e-2;
  const double loss = summed[1].tensor.item();
  const double expected = plain[1].tensor.item();
  if (!(std::abs(loss - expected) <= tolerance * std::abs(expected)))
    throw Error(fmt::format("{} is {} through NCCL, and {} without it", plain[1].name, loss, expected));
}

/// Returns how many workloads failed.
int64_t verify_replays(const std::shared_ptr<Device>& device, const VerifyCommandOptions& options,
                       const SharedOptions& shared) {
  const std::vector<std::string>& names = options.replay;
  std::vector<Workload> workloads;
  workloads.reserve(names.size());
  for (const std::string& name : names) workloads.push_back(shared.workload(name));

  fmt::print("{}\n", device->description_in(shared.precision));
  int64_t failed = 0;
  for (const Workload& workload : workloads) {
    fmt::print(stderr, "replaying {}\n", workload.name);
    try {
      const std::vector<NamedTensor> replayed =
          train_briefly(device, workload, shared.precision, options.nccl);
      // Opened afterwards, so that it finds the first device's choice of kernels.
      expect_same_bits(replayed, train_briefly(shared.open_device(/*graphs=*/false), workload,
                                               shared.precision, options.nccl));
      if (options.nccl)
        expect_same_loss(replayed, train_briefly(device, workload, shared.precision, /*through_nccl=*/false));
      fmt::print("{}: {} steps gave the same bits twice\n", workload.name, 1 + replays);
    } catch (const Error& error) {
      ++failed;
      fmt::print("FAILED {}: {}\n", workload.name, error.what());
    }
    std::fflush(stdout);
  }
  return failed;
}

}  // namespace

void verify(const VerifyCommandOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const bool replaying = !options.replay.empty();
  const int64_t failed =
      replaying ? verify_replays(device, options, shared) : verify_cases(*device, options, shared);
  if (failed > 0) throw Error(fmt::format("{} of the {} failed", failed, replaying ? "workloads" : "cases"));
  // Steps that could not be captured would agree with eager ones, and prove nothing.
  if (!device->notices().empty()) throw Error("a kernel was passed over or a graph not made; see the notes");
}

}  // namespace plumb::cli
