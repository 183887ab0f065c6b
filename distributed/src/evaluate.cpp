#include <cmath>

#include "plumb/distributed/data_parallel.h"

namespace plumb {
namespace {

/// The batches that fall to one rank.
class ShardedBatches final : public Batches {
 public:
  ShardedBatches(Batches& all, const Team& team) : all_(all), team_(team) {}

  int64_t count() const override { return ceil_div(all_.count() - team_.rank(), team_.size()); }
  int64_t samples() const override {
    int64_t total = 0;
    for (int64_t index = 0; index < count(); ++index) total += all_.rows(0, place_of(index));
    return total;
  }
  const Batch& get(int64_t epoch, int64_t index) override { return all_.get(epoch, place_of(index)); }

 private:
  int64_t place_of(int64_t index) const { return index * team_.size() + team_.rank(); }

  Batches& all_;
  const Team& team_;
};

struct Totals {
  int64_t samples = 0;
  int64_t labelled_samples = 0;
  double loss_weight = 0;
  double loss = 0;
  std::optional<double> correct{};
};

}  // namespace

Evaluation evaluate(const Team& team, EvaluationStep& step, Batches& batches,
                    const std::function<bool()>& should_stop) {
  if (!team.is_launched()) return evaluate(step, batches, {.should_stop = should_stop});
  Totals own;
  if (team.leads() || team.rank() < batches.count()) {
    ShardedBatches shard(batches, team);
    const Evaluation part = evaluate(step, shard, {.should_stop = should_stop});
    const auto labelled = static_cast<double>(part.labelled_samples);
    own = {part.samples, part.labelled_samples, part.loss_weight};
    // A mean over nothing is NaN.
    if (part.loss_weight != 0) own.loss = part.loss * part.loss_weight;
    if (part.accuracy) own.correct = labelled > 0 ? std::round(*part.accuracy * labelled) : 0;
  }
  Totals all;
  for (const Totals& part : team.gather(own)) {
    all.samples += part.samples;
    all.labelled_samples += part.labelled_samples;
    all.loss_weight += part.loss_weight;
    all.loss += part.loss;
    if (part.correct) all.correct = all.correct.value_or(0) + *part.correct;
  }
  Evaluation whole{.samples = all.samples,
                   .loss = all.loss / all.loss_weight,
                   .loss_weight = all.loss_weight,
                   .labelled_samples = all.labelled_samples};
  if (all.correct) whole.accuracy = *all.correct / static_cast<double>(all.labelled_samples);
  return whole;
}

}  // namespace plumb
