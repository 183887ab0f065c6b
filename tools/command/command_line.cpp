#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <limits>

#include "cli/option_types.h"
#include "commands.h"

namespace plumb::cli {
namespace {

constexpr const char* workload_help = "A name from `plumb list`, or the path of a workload file";
/// The names and help of the commands that the Python harness runs.
constexpr std::array<std::pair<const char*, const char*>, 5> harness_commands{{
    {"import", "Turn a PyTorch model into a workload"},
    {"compare", "Check and time workloads on Plumb and other frameworks"},
    {"sweep", "Find the best power cap, clock cap, threads, batch size or precision for a workload"},
    {"install", "Install frameworks for `plumb compare`, in environments of Plumb's own"},
    {"report", "Merge the results of comparisons, or compare two runs"},
}};

void add_seed(CLI::App& command, uint64_t& seed, const std::string& help) {
  add_number(command, "--seed", seed, uint64_t{0}, std::numeric_limits<uint64_t>::max(), help);
}

void add_optimizer_options(CLI::App& command, SharedOptions& shared) {
  add_number(command, "--lr", shared.lr, 0.0, 1e30, "The learning rate (default: the workload's)");
  add_number(command, "--weight-decay", shared.weight_decay, 0.0, 1e30,
             "The optimiser's weight decay (default: the workload's)");
  command
      .add_option("--freeze", shared.freeze,
                  "Parts of the model not to train, such as layer1; may be repeated")
      ->type_name("PART,...")
      ->delimiter(',')
      ->allow_extra_args(false);
}

enum class Trains : bool { no, yes };

/// A command on workloads, whose own options are returned for the caller to add to.
template <class Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, const std::string& name, const std::string& help,
                                           void (*run)(const Options&, const SharedOptions&), Trains trains) {
  const auto options = std::make_shared<Options>();
  const auto shared = std::make_shared<SharedOptions>();
  CLI::App& command = *app.add_subcommand(name, help);
  command.callback([=] { run(*options, *shared); });
  command.option_defaults()->group("Shared options");
  add_device_options(command, *shared);
  add_count(command, "--batch-size", shared->batch_size, "Rows in a batch (default: the workload's)");
  if (trains == Trains::yes) add_optimizer_options(command, *shared);
  command.option_defaults()->group("Options");
  return {command, *options};
}

void add_job_options(CLI::App& command, JobOptions& job) {
  command.option_defaults()->group("Under mpirun");
  add_choice(command, "--balance", job.parallel.balance, {"equal", "adaptive"},
             "Give the ranks equal shares of a batch (default), or shares that follow their speed");
  add_choice(command, "--batch-norm", job.parallel.batch_norm, {"shared", "local"},
             "Take its statistics over the whole batch (default), or faster, over each rank's rows");
  add_choice(command, "--forecaster", job.parallel.forecaster, {"last", "average", "narx"},
             "What adaptive shares predict a CPU's speed by (default: narx)");
  add_number(command, "--timeout", job.team.timeout_seconds, 0.1, 1e9,
             "Seconds to wait for another rank before ending the job (default: 600)");
}

void add_describe(CLI::App& app) {
  auto [command, options] =
      add_command(app, "describe", "Print a workload's layers, shapes, parameters, FLOPs and memory",
                  describe, Trains::yes);
  command.add_option("WORKLOAD", options.workload, workload_help)->required();
  CLI::Option* json = command.add_flag("--json", options.json, "Print the workload file instead");
  CLI::Option* layers = command
                            .add_flag("--layers", options.layers,
                                      "Print the layers instead, as JSON with their names and shapes")
                            ->excludes(json);
  command.add_flag("--plan", options.plan, "Print the training step's kernels and memory plan instead")
      ->excludes(json)
      ->excludes(layers);
  command.add_option("--for", options.described_gpu, "Plan for this GPU, which need not be there, and count")
      ->check(CLI::IsMember({"h100"}))
      ->needs("--plan")
      ->excludes("--device")
      ->excludes("--kernels");
}

void add_train(CLI::App& app) {
  auto [command, options] =
      add_command(app, "train", "Train a workload, and score it after each epoch", train, Trains::yes);
  command.add_option("WORKLOAD", options.workload, workload_help)->required();
  options.data.add_options(command, /*training=*/true);
  CLI::Option* out =
      add_path(command, "--out", options.out,
               "The folder for the weights, results, curves and checkpoint (default: a new one in runs/)");
  command.add_flag("--overwrite", options.overwrite, "Replace a run that is already in that folder")
      ->needs(out);
  command.add_flag("--resume", options.resume, "Go on from that folder's checkpoint, if it has one")
      ->needs(out);
  add_number(command, "--checkpoint-seconds", options.checkpoint_seconds, 0.0, 1e9,
             "Save this often, as well as after each epoch (default: 300)");
  add_path(command, "--weights", options.weights, "Start from these saved weights instead of random ones");
  add_count(command, "--patience", options.patience,
            "Stop after this many epochs with no lower validation loss, and keep the best weights");
  command.add_flag("--keep-best", options.keep_best,
                   "Save the weights of the epoch with the lowest validation loss");
  CLI::Option* epochs = add_count(command, "--epochs", options.epochs, "Passes over the data (default: 1)");
  add_count(command, "--steps", options.steps, "Optimiser steps, instead of epochs")->excludes(epochs);
  add_seed(command, options.seed,
           "Decides the weights, the data's order, augmentation and dropout (default: 0)");
  add_job_options(command, options.job);
}

void add_eval(CLI::App& app) {
  auto [command, options] = add_command(
      app, "eval", "Score saved weights on a test part, or predict on new files", eval, Trains::no);
  command.add_option("WORKLOAD", options.workload, workload_help)->required();
  add_path(command, "--weights", options.weights,
           "A safetensors file from `plumb train` or PyTorch; needed unless the model is imported");
  options.data.add_options(command, /*training=*/false);
  add_path(command, "--predictions", options.predictions, "Write each sample's prediction to this CSV file");
  add_count(command, "--top", options.top,
            "Give this many likeliest classes, with their probabilities (default: 5 on a terminal)");
  add_path(command, "--confusion", options.confusion, "Write the confusion matrix to this CSV file");
}

void add_step(CLI::App& app) {
  auto [command, options] =
      add_command(app, "step", "Take exact steps on given tensors, for checking", step, Trains::yes);
  command.add_option("WORKLOAD", options.workload, workload_help)->required();
  add_path(command, "--weights", options.weights,
           "A safetensors file of weights (default: drawn from the seed)");
  add_path(command, "--batch", options.batch, "A safetensors file with input, target and perhaps lengths")
      ->required();
  add_path(command, "--out", options.out, "The safetensors file to write")->required();
  CLI::Option* steps =
      add_count(command, "--steps", options.steps, "Optimiser steps on that batch (default: 1)");
  command.add_flag("--eval", options.eval, "Run one forward pass in evaluation mode instead")
      ->excludes(steps);
  add_seed(command, options.seed, "Decides dropout, and the weights if none are given (default: 0)");
}

void add_bench(CLI::App& app) {
  auto [command, options] =
      add_command(app, "bench", "Time Plumb's training step on synthetic data", bench, Trains::yes);
  command.add_option("WORKLOAD", options.workloads, workload_help)->required();
  add_number(command, "--seconds", options.seconds, 0.001, 86400.0,
             "How long to time each workload (default: 2)");
  command.add_flag("--profile", options.profile, "Also give the time of each layer");
  command.add_flag("--json", options.json, "Print the results as JSON");
}

void add_verify(CLI::App& app) {
  auto [command, options] = add_command(
      app, "verify", "Check every kernel of a device against the float64 reference", verify, Trains::no);
  CLI::Option* filter =
      command.add_option("--filter", options.filter, "Only the cases with this in their name");
  CLI::Option* small = command.add_flag("--small", options.small, "Only the small cases, as for a sanitizer");
  CLI::Option* sample =
      command.add_option("--sample", options.sample, "Only this many of the cases, evenly spread")
          ->check(CLI::PositiveNumber);
  command.add_option("--so-far", options.so_far)->expected(3)->check(CLI::NonNegativeNumber)->group("");
  command.add_option("--replay", options.replay, "Instead, compare graph replays of these with eager steps")
      ->type_name("WORKLOAD")
      ->excludes(filter)
      ->excludes(small)
      ->excludes(sample);
  command.add_flag("--nccl", options.nccl, "Take those steps as the only rank of a job, through NCCL")
      ->needs("--replay");
}

void add_runner(CLI::App& app) {
  const auto shared = std::make_shared<SharedOptions>();
  CLI::App& command =
      *app.add_subcommand("runner", "Serve the requests of `plumb compare` on standard input");
  command.callback([shared] { runner(*shared); });
  add_device_options(command, *shared);
}

void add_data(CLI::App& app) {
  CLI::App& data = *app.add_subcommand("data", "Download a public data set, or export any as tensors");
  data.require_subcommand(1);

  const auto getting = std::make_shared<GetOptions>();
  CLI::App& list_command = *data.add_subcommand("list", "Name the public data sets");
  list_command.callback([getting] { data_list(getting->catalogue); });
  CLI::App& get_command = *data.add_subcommand("get", "Download one, and check its checksum");
  get_command.callback([getting] { data_get(*getting); });
  get_command.add_option("NAME", getting->name, "A name from `plumb data list`")->required();
  add_path(get_command, "--out", getting->out, "The folder to put it in (default: NAME)");
  add_path(get_command, "--mirror", getting->mirror, "Take the same files from under this address")
      ->type_name("URL");
  for (CLI::App* command : {&list_command, &get_command})
    add_path(*command, "--catalogue", getting->catalogue, "A JSON file of other sets; see docs/data.md");

  const auto exporting = std::make_shared<ExportOptions>();
  CLI::App& export_command =
      *data.add_subcommand("export", "Write the tensors that a workload would be trained on");
  export_command.callback([exporting] { data_export(*exporting); });
  export_command.add_option("WORKLOAD", exporting->workload, workload_help)->required();
  add_path(export_command, "--out", exporting->out, "A new or empty folder")->required();
  exporting->data.add_options(export_command, /*training=*/true);

  const auto tokenizing = std::make_shared<TokenizeOptions>();
  CLI::App& tokenize_command = *data.add_subcommand("tokenize", "Print a tokenizer's ids for some texts");
  tokenize_command.callback([tokenizing] { data_tokenize(*tokenizing); });
  tokenize_command.add_option("TOKENIZER", tokenizing->tokenizer, "A tokenizer.json")->required();
  tokenize_command.add_option("TEXTS", tokenizing->texts, "A JSON file with a list of strings")->required();
  tokenize_command.add_option("--length", tokenizing->length, "Truncate each to this many ids");
}

void add_table_options(CLI::App& command, TableOptions& table) {
  command.add_option("--target", table.target, "The column to predict")->type_name("COLUMN");
  command.add_option("--text", table.text, "The column of texts")->type_name("COLUMN");
  command.add_option("--time", table.time, "The column of times")->type_name("COLUMN");
  const auto add_columns = [&](const char* name, std::vector<std::string>& columns, const std::string& help) {
    command.add_option(name, columns, help + "; may be repeated")
        ->type_name("COLUMN")
        ->allow_extra_args(false);
  };
  add_columns("--ignore", table.ignore, "A column that is not a feature");
  add_columns("--categories", table.categories, "A column of categories, even if they are numbers or many");
  add_columns("--numbers", table.numbers, "A column of numbers, even if it looks like an id");
  add_columns("--unscaled", table.unscaled, "A column of numbers that are taken as they are");
  const auto set_separator = [&table](const std::string& text) {
    const bool is_tab = text == "tab" || text == "\\t";
    if (!is_tab && (text.size() != 1 || text.find_first_of("\"\r\n") == 0))
      throw InputError(fmt::format("--separator is '{}'; give one character, such as ';', or tab", text));
    table.separator = is_tab ? '\t' : text[0];
  };
  command
      .add_option_function<std::string>("--separator", set_separator, "What is between cells; tab for a tab")
      ->type_name("CHARACTER");
  add_number(command, "--header", table.header, int64_t{0}, max_count,
             "The line that names the columns, or 0 if none does");
  add_choice(command, "--decimal", table.decimal, {"point", "comma"}, "The decimal mark");
  add_choice(command, "--date-order", table.date_order, {"dmy", "mdy", "ymd"},
             "The order in dates such as 01/02/03");
  add_choice(command, "--time-numbers", table.time_numbers, {"steps", "days"},
             "Whether times such as 45301.25 count steps, or are a spreadsheet's dates");
  add_choice(command, "--gaps", table.gaps, {"fill", "ignore"},
             "What to do about times that a series lacks (default: fill)");
  add_choice(command, "--repeats", table.repeats, {"refuse", "first", "last", "mean"},
             "What to make of rows with the same time (default: refuse)");
  add_choice(command, "--na", table.na, {"missing", "class"}, "What a label such as NA or null is");
  add_choice(command, "--totals", table.totals, {"skip", "keep"},
             "Skip the rows that may be totals, or keep every row");
  add_choice(command, "--quotes", table.quotes, {"enclose", "text"},
             "Whether quotes enclose cells, or are part of their text");
}

/// CLI11 would only say that a command is required, or that an argument was not expected.
void check_command(const CLI::App& app, const std::vector<std::string>& arguments) {
  const std::string given = arguments.empty() ? "" : arguments[0];
  if (app.get_option_no_throw(given) != nullptr && !given.empty()) return;
  std::string names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == given) return;
    names += (names.empty() ? "" : ", ") + command->get_name();
  }
  throw InputError(fmt::format("{}; start with one of {}, or see `plumb --help`",
                               arguments.empty() ? "no command given" : "unknown command '" + given + "'",
                               names));
}

}  // namespace

// Here, since each file that includes CLI11 is slow to compile.
void DataArguments::add_options(CLI::App& command, bool training) {
  command.option_defaults()->group("Data options");
  add_path(command, "--data", path, "A folder, file or archive of data; see docs/data.md")->required();
  if (training) {
    add_number(command, "--validation", validation, 0.0, 0.9,
               "The share of the training part to hold out for validation, such as 0.1");
  }
  add_path(command, "--word-vectors", word_vectors, "A text file of word vectors, such as GloVe's");
  add_number(command, "--image-memory", image_memory_mib, int64_t{0}, max_count,
             "Stream image files that would take more MiB than this once decoded (default: 2048)");
  command.add_option("--classes", classes, "The classes, in the order of their labels")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--encoding", text_encoding, "Of text files that are not UTF-8, such as WINDOWS-1250")
      ->type_name("NAME");
  add_choice(command, "--tokens", tokens, {token_kind_names.begin(), token_kind_names.end()},
             "What a language model with no tokenizer reads (default: by its number of ids)");
  add_number(command, "--pixel-scale", pixel_scale, 1e-30, 1e30,
             "What the inputs in arrays are divided by (default: 255 for uint8, else 1)");
  add_number(command, "--target-scale", target_scale, 1e-30, 1e30,
             "What the targets in arrays are divided by (default: 1)");
  command.option_defaults()->group("Options for a CSV file");
  add_table_options(command, table);
  command.option_defaults()->group("Options");
}

void run_command_line(std::vector<std::string> arguments) {
  for (const auto& [name, help] : harness_commands) {
    if (!arguments.empty() && arguments[0] == name) harness(name, std::span(arguments).subspan(1));
  }

  CLI::App app("Plumb trains neural networks, and compares itself fairly with other frameworks.", "plumb");
  app.set_version_flag("--version", "plumb " PLUMB_VERSION);
  app.require_subcommand(1);
  app.add_subcommand("list", "Name the built-in workloads")->callback(list);
  add_describe(app);
  add_train(app);
  add_eval(app);
  add_data(app);
  add_step(app);
  add_bench(app);
  for (const auto& [name, help] : harness_commands) app.add_subcommand(name, help);
  add_verify(app);
  app.add_subcommand("free-memory", "Print the bytes of memory that a run may take here")->callback([] {
    fmt::print("{}\n", free_host_bytes());
  });
  add_runner(app);
  check_command(app, arguments);

  std::string command = arguments[0];
  if (command == "data" && arguments.size() > 1 &&
      std::ranges::count(std::array{"list", "get", "export", "tokenize"}, arguments[1]) > 0)
    command += " " + arguments[1];
  // CLI11 takes them from the back.
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see `plumb {} --help`", error.what(), command));
  }
}

}  // namespace plumb::cli
