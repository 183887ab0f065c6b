#include "eval/test_part.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/text.h"
#include "eval/confusion.h"
#include "eval/predictions.h"
#include "eval/scores.h"

namespace plumb::cli {
namespace {

constexpr int64_t top_on_a_terminal = 5;

std::vector<float> as_floats(const Tensor& target) {
  if (target.dtype() != DType::int64) return target.to_vector();
  const std::vector<int64_t> whole = target.to_vector<int64_t>();
  return {whole.begin(), whole.end()};
}

/// Hands each sample of each batch to `take`.
auto by_sample(const std::optional<ClassLayout>& layout, std::function<void(const Prediction&)> take) {
  return [layout, take = std::move(take), sample = int64_t{0}](const Batch& batch,
                                                               const Tensor& output) mutable {
    const bool known = batch.target.defined() && (!layout || layout->matches_target);
    const std::vector<float> outputs = output.to_vector();
    const auto labels = known && layout ? labels_of(batch.target) : std::vector<int64_t>();
    const auto targets = known && !layout ? as_floats(batch.target) : std::vector<float>();
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const auto row_of = [&](const auto& values) {
        const size_t width = values.size() / batch.rows();
        return std::span(values).subspan(row * width, width);
      };
      take({sample++, row_of(outputs), row_of(labels), row_of(targets)});
    }
  };
}

/// What is counted beside the accuracy.
struct Tally {
  void add(const Prediction& prediction) {
    for (int64_t position = 0; position < std::ssize(prediction.labels); ++position) {
      const int64_t label = prediction.labels[position];
      if (label == ignored) continue;
      const ClassScores scores(layout, prediction.output, position);
      ++labels;
      if (top > 0 && scores.rank_of(label) < top) ++in_top;
      confusion.add(label, scores.predicted());
    }
  }

  ClassLayout layout;
  std::optional<int64_t> ignored;
  int64_t top;
  Confusion confusion;
  int64_t labels = 0, in_top = 0;
};

void print_scores(const Evaluation& evaluation, const Workload& workload, const Data& data,
                  const std::optional<Tally>& tally) {
  const Scores scores = Scores::of(evaluation, data.encoding, workload);
  std::string line = fmt::format("{} samples  {}", with_commas(evaluation.samples), scores.text("test"));
  if (tally && tally->top > 0) {
    line += fmt::format("  top-{} accuracy {:.2f}%", tally->top,
                        100 * static_cast<double>(tally->in_top) / static_cast<double>(tally->labels));
  }
  fmt::print("{}\n", line);
  if (const std::optional<double> plain = last_value_rmse(data, workload.batch))
    fmt::print("{}\n", beside_last_value(scores, *plain));
}

}  // namespace

void check_class_options(const Workload& workload, const Data& data, const EvalOptions& options) {
  if (!options.top && !options.confusion) return;
  const std::optional<ClassLayout> layout = ClassLayout::of(workload);
  if (!layout || !data.test) {
    throw InputError(fmt::format("{} does not predict classes, so leave out {}", workload.name,
                                 options.top ? "--top" : "--confusion"));
  }
  if (!layout->matches_target && (options.confusion || !options.predictions)) {
    throw InputError(fmt::format("the target of {} does not give the label of each output, so {}",
                                 workload.name,
                                 options.confusion ? "leave out --confusion" : "--top needs --predictions"));
  }
  if (!options.confusion) return;
  if (!data.test->make_batch(1).target.defined())
    throw InputError(fmt::format("--confusion needs labels, and {} has none", options.data.path));
  if (layout->classes > Confusion::max_classes) {
    throw InputError(fmt::format("--confusion takes at most {} classes, and {} predicts {}",
                                 Confusion::max_classes, workload.name, layout->classes));
  }
}

void report_test_part(EvaluationStep& forward, const std::shared_ptr<Device>& device,
                      const Workload& workload, const Data& data, const EvalOptions& options) {
  const SampleFormat format = summarize(workload).format;
  const std::optional<ClassLayout> layout = ClassLayout::of(workload);
  const Batch first = evaluation_batches(data.test, workload.batch)->get(0, 0);
  const bool labelled = first.target.defined(), scored = labelled || !format.has_target;
  const std::unique_ptr<Batches> batches =
      evaluation_batches(data.test, workload.batch, {device, room_for(forward.plan(step_inputs(first)))});

  // What is piped stays plain, for scripts.
  const bool on_terminal = isatty(STDOUT_FILENO) != 0;
  const bool lists = layout && on_terminal && !scored && !options.predictions;
  const int64_t top =
      layout ? std::min(options.top.value_or(lists ? top_on_a_terminal : 0), layout->classes) : 0;
  const bool shows_confusion = on_terminal || options.confusion;
  std::optional<Tally> tally;
  if (layout && layout->matches_target && labelled && (shows_confusion || top > 0))
    tally.emplace(Tally{*layout, format.ignored_label, top, Confusion(data.encoding.classes)});

  const PredictionText text(data, layout, top);
  Evaluation evaluation;
  const auto evaluate_into = [&](const AppendBytes& append) {
    const auto take = [&](const Prediction& prediction) {
      if (tally) tally->add(prediction);
      if (append) append(lists ? text.line(prediction) : text.csv_rows(prediction));
    };
    EvaluateOptions watching;
    if (tally || append) watching.on_batch = by_sample(layout, take);
    evaluation = evaluate(forward, *batches, watching);
  };

  if (options.predictions) {
    write_file(*options.predictions, evaluate_into);
  } else if (scored) {
    evaluate_into(nullptr);
  } else {
    evaluate_into([](std::string_view rows) { fmt::print("{}", rows); });
  }
  if (tally && options.confusion)
    write_file(*options.confusion, [&](const AppendBytes& append) { tally->confusion.write_csv(append); });
  if (scored) {
    print_scores(evaluation, workload, data, tally);
  } else if (options.predictions) {
    fmt::print("{} samples with no labels  wrote {}\n", with_commas(evaluation.samples),
               *options.predictions);
  }
  if (tally && shows_confusion) tally->confusion.print();
}

}  // namespace plumb::cli
