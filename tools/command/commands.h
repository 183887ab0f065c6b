#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/shared_options.h"
#include "data/data_arguments.h"
#include "plumb/optim/fit.h"
#include "train/job.h"

// Each command is in the file of its name. They print results, and report failure by throwing.

namespace plumb::cli {

void list();

struct DescribeOptions {
  std::string workload;
  bool json = false;
  bool layers = false;
  bool plan = false;
  /// A GPU to plan for without having it.
  std::string described_gpu;
};
void describe(const DescribeOptions& options, const SharedOptions& shared);

struct TrainOptions {
  std::string workload;
  DataArguments data;
  std::optional<std::string> out;
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  uint64_t seed = 0;
  bool overwrite = false;
  bool resume = false;
  double checkpoint_seconds = 300;
  std::optional<std::string> weights;
  std::optional<int64_t> patience;
  bool keep_best = false;
  JobOptions job;

  FitOptions length() const { return {.epochs = epochs, .steps = steps}; }
  /// Without `out`, in a new folder.
  bool saves() const { return out || !data.synthetic(); }
  bool keeps_best() const { return keep_best || patience; }
};
void train(const TrainOptions& options, const SharedOptions& shared);

struct EvalOptions {
  std::string workload;
  std::string weights;
  DataArguments data;
  std::optional<std::string> predictions;
  std::optional<int64_t> top;
  std::optional<std::string> confusion;
};
void eval(const EvalOptions& given, const SharedOptions& shared);

struct ExportOptions {
  std::string workload;
  DataArguments data;
  std::string out;
};
void data_export(const ExportOptions& options);

struct TokenizeOptions {
  std::string tokenizer;
  std::string texts;
  std::optional<int64_t> length;
};
void data_tokenize(const TokenizeOptions& options);

struct GetOptions {
  std::string name;
  std::optional<std::string> out;
  std::optional<std::string> mirror;
  std::optional<std::string> catalogue;
};
void data_get(const GetOptions& options);
void data_list(const std::optional<std::string>& catalogue);

struct StepOptions {
  std::string workload;
  std::optional<std::string> weights;
  std::string batch;
  std::string out;
  int64_t steps = 1;
  uint64_t seed = 0;
  bool eval = false;
};
void step(const StepOptions& options, const SharedOptions& shared);

struct BenchOptions {
  std::vector<std::string> workloads;
  double seconds = 2;
  bool profile = false;
  bool json = false;
};
void bench(const BenchOptions& options, const SharedOptions& shared);

struct VerifyCommandOptions {
  std::string filter;
  bool small = false;
  size_t sample = 0;
  /// From the process that this one takes over from: the cases done, those that failed, and the kernels run.
  std::vector<int64_t> so_far;
  /// Workloads.
  std::vector<std::string> replay;
  bool nccl = false;
};
void verify(const VerifyCommandOptions& options, const SharedOptions& shared);

/// Replaces this process with the Python harness's command of that name, which parses the arguments.
[[noreturn]] void harness(const std::string& name, std::span<const std::string> arguments);

void runner(const SharedOptions& shared);

/// Runs the command that the program's arguments name, or prints the help that they ask for.
void run_command_line(std::vector<std::string> arguments);

}  // namespace plumb::cli
