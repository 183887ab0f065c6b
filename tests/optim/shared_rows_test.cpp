#include <barrier>
#include <numeric>
#include <thread>

#include "plumb/core/row_share.h"
#include "plumb/plumb.h"
#include "support/tensors.h"

// Ranks, here threads, train a loss that mixes rows as one process does, or refuse it.

namespace plumb::test {
namespace {

/// Of uneven size, and one with no rows.
constexpr std::array<int64_t, 3> rank_rows{5, 2, 0};
constexpr int64_t all_rows = 7;

struct Meeting {
  std::barrier<> barrier{rank_rows.size()};
  std::array<const float*, rank_rows.size()> parts{};
};

class ThreadExchange : public Exchange {
 public:
  ThreadExchange(Meeting& meeting, size_t rank) : meeting_(meeting), rank_(rank) {}

  void start(const float* values, float* sums, int64_t count) override {
    meeting_.parts[rank_] = values;
    meeting_.barrier.arrive_and_wait();
    std::fill_n(sums, count, 0);
    for (const float* part : meeting_.parts) std::transform(part, part + count, sums, sums, std::plus());
    meeting_.barrier.arrive_and_wait();
  }
  void finish(const float* /*sums*/) override {}
  void end_step(Times& /*times*/) override {}

 private:
  Meeting& meeting_;
  size_t rank_;
};

TrainingStep step_with(const LossFunction& loss) {
  default_random() = Random(1);
  // The second batch norm gets two positions for each row, as that of a sequence does.
  const auto in_width = [](int64_t width) {
    return Lambda([=](const Tensor& x) { return reshape(x, {x.shape().count() / width, width}); });
  };
  const Lambda attention([generator = make_generator(3)](const Tensor& x) {
    const Tensor tokens = reshape(x, {x.shape()[0], 1, 4, 1});
    return x + reshape(scaled_dot_product_attention(tokens, tokens, tokens,
                                                    {.dropout = 0.5, .generator = generator}),
                       x.shape());
  });
  const Sequential model(Linear(3, 4), BatchNorm(4), Tanh(), Dropout(0.25), attention, in_width(2),
                         BatchNorm(2), in_width(4), Linear(4, 4));
  return {cpu_device({.threads = 1}), model, loss, SGD(model.parameters(), {.lr = 0.1})};
}

/// The targets above 0, which the losses below keep, are unevenly spread.
Batch rows_of_batch(int64_t first, int64_t rows) {
  const Tensor inputs = sin(counting({all_rows, 3}));
  const Tensor targets = cos(counting({all_rows, 4})) - counting({all_rows, 1}) / 8;
  return {slice(inputs, 0, first, first + rows), slice(targets, 0, first, first + rows)};
}

std::shared_ptr<RowShare> share_for(Meeting& meeting, size_t rank) {
  return std::make_shared<RowShare>(std::make_shared<ThreadExchange>(meeting, rank), NormStatistics::shared);
}

const Plan& plan_on_a_rank(TrainingStep& step, Meeting& meeting) {
  step = step.on_share(share_for(meeting, 0));
  return step.plan(step_inputs(rows_of_batch(0, 4)));
}

TEST(SharedRows, SumsOverThemSpanTheBatch) {
  const std::map<std::string, LossFunction> losses{
      {"a mean", mse},
      {"masked", [](const Tensor& y, const Tensor& t) { return sum(square(y - t) * (t > 0)) / sum(t > 0); }},
      {"smoothed Dice",
       [](const Tensor& y, const Tensor& t) {
         return 1 - (2 * sum(sigmoid(y) * (t > 0)) + 1) / (sum(sigmoid(y)) + sum(t > 0) + 1);
       }},
      {"a sum", [](const Tensor& y, const Tensor& t) { return sum(square(y - t)) / 16; }},
      {"a root", [](const Tensor& y, const Tensor& t) { return sqrt(mse(y, t)); }},
      {"centred", [](const Tensor& y, const Tensor& t) { return mean(square(y - mean(y, {0}) - t)); }},
      {"a deviation", [](const Tensor& y, const Tensor& t) { return mean(stddev(y - t, {0})); }},
      {"within each row",
       [](const Tensor& y, const Tensor& t) {
         const Tensor places = topk(t, 2, 1).indices;
         const Tensor moved = scatter_add(flip(y, {1}), 1, places, gather(cumsum(y, 1), 1, places));
         return mean(logsumexp(roll(moved, 1, 1) * t, {1}) - amax(t, {1}));
       }},
      {"a product",
       [](const Tensor& y, const Tensor& t) {
         return mean(square(matmul(transpose(y, 0, 1), t) * (1.0 / static_cast<double>(y.shape()[0]))));
       }},
      {"twins, and time first",
       [](const Tensor& y, const Tensor& t) {
         const int64_t rows = y.shape()[0];
         const Tensor twins = tanh(reshape(transpose(concat({y, t}, 0), 0, 1), {8 * rows}));
         const Tensor both = reshape(twins, {4, 2 * rows});
         return mse(slice(both, 1, 0, rows), slice(both, 1, rows, 2 * rows));
       }},
      {"ignored labels",
       [](const Tensor& y, const Tensor& t) {
         return CrossEntropyLoss({.ignore_index = 0})(y, argmax(t, 1));
       }},
      {"a rank whose labels are all ignored",
       [](const Tensor& y, const Tensor& t) {
         const Tensor labels = argmax(concat({slice(t, 1, 0, 1) * 0 + 0.4, slice(t, 1, 1, 4)}, 1), 1);
         return CrossEntropyLoss({.ignore_index = 0})(y, labels);
       }},
      {"the root of weighted classes",
       [weight = floats({4}, {1, 3, 0.5, 2})](const Tensor& y, const Tensor& t) {
         return sqrt(CrossEntropyLoss({.weight = weight, .label_smoothing = 0.1})(y, argmax(t, 1)));
       }},
      {"a sum over classes",
       [](const Tensor& y, const Tensor& t) {
         return CrossEntropyLoss({.reduction = Reduction::sum})(y, argmax(t, 1)) / 8;
       }},
      {"rows last",
       [](const Tensor& y, const Tensor& t) { return mean(square(mean(transpose(y - t, 0, 1), {1}))); }}};
  for (const auto& [name, loss] : losses) {
    SCOPED_TRACE(name);
    TrainingStep alone = step_with(loss);
    for (int taken = 0; taken < 3; ++taken) alone(rows_of_batch(0, all_rows));

    Meeting meeting;
    std::vector<TrainingStep> ranks;
    std::vector<Batch> batches;
    for (size_t rank = 0; rank < rank_rows.size(); ++rank) {
      const int64_t rows = rank_rows[rank];
      const int64_t first = rows > 0 ? std::accumulate(rank_rows.begin(), rank_rows.begin() + rank, 0L) : 0;
      const auto share = share_for(meeting, rank);
      share->place(first, rows, all_rows);
      batches.push_back(rows_of_batch(first, std::max<int64_t>(rows, 2)));
      ranks.push_back(step_with(loss).on_share(share));
      ranks.back().plan(step_inputs(batches.back()));
    }
    std::vector<std::jthread> threads(ranks.size());
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      threads[rank] = std::jthread([&, rank] {
        for (int taken = 0; taken < 3; ++taken) ranks[rank](batches[rank]);
      });
    }
    threads.clear();
    for (const TrainingStep& rank : ranks) {
      EXPECT_NEAR(rank.loss_sum(), alone.loss_sum(), 1e-5);
      for (const auto& [part, expected] : alone.model().state_dict())
        EXPECT_TRUE(holds(rank.model().state_dict().at(part), values_of(expected), 1e-6)) << part;
    }
  }
}

TEST(SharedRows, AMeanNeedsNoFurtherSum) {
  const auto sums_in = [](const LossFunction& loss) {
    Meeting meeting;
    TrainingStep step = step_with(loss);
    return std::ranges::count_if(plan_on_a_rank(step, meeting).graph.nodes,
                                 [](const Node& node) { return node.op.is<ops::StartSum>(); });
  };
  // Three for each batch norm, and one for the gradients.
  EXPECT_EQ(sums_in(mse), 7);
  const auto classifying = [](std::optional<int64_t> ignored) {
    return [=](const Tensor& y, const Tensor& t) {
      return CrossEntropyLoss({.ignore_index = ignored})(y, argmax(t, 1));
    };
  };
  EXPECT_EQ(sums_in(classifying(std::nullopt)), 7);
  EXPECT_EQ(sums_in(classifying(-100)), 8) << "the labels are counted";
  EXPECT_EQ(sums_in([](const Tensor& y, const Tensor& t) { return 1 - mse(y, t) * 2 + l1_loss(y, t); }), 7);
  EXPECT_EQ(sums_in([](const Tensor& y, const Tensor& t) {
              return -mean(sum(log_softmax(y, 1) * t, {1}) / sum(t, {1}));
            }),
            7);
}

TEST(SharedRows, AttentionIsNotTakenForMixingEvenWithAsManyRowsAsHeadsOrTokens) {
  const Embedding table(5, 6);
  const auto masked_loss = [&](const Tensor& ids, const Tensor& targets) {
    const int64_t rows = ids.shape()[0];
    const Tensor heads = permute(reshape(table(ids, Mode::train), {rows, 4, 2, 3}), {0, 2, 1, 3});
    const Tensor seen = scaled_dot_product_attention(
        heads, heads, heads, {.mask = reshape(ne(ids, 0), {rows, 1, 1, 4}), .is_causal = true});
    const Tensor scores = log_softmax(reshape(permute(seen, {0, 2, 1, 3}), {rows * 4, 6}), -1);
    const Tensor flat = reshape(targets, {rows * 4});
    return -sum(sum(scores * one_hot(flat, 6), {-1}) * ne(flat, 0)) / sum(ne(flat, 0));
  };
  Meeting meeting;
  TrainingStep step = TrainingStep(cpu_device({.threads = 1}), Lambda([](const Tensor& x) { return x; }),
                                   masked_loss, SGD(table.parameters()))
                          .on_share(share_for(meeting, 0));
  for (const int64_t rows : {1, 2, 3, 4, 5, 6}) {
    const Tensor ids = Tensor::zeros({rows, 4}, DType::int64);
    EXPECT_NO_THROW(step.plan(step_inputs({ids, ids}))) << rows;
  }
}

TEST(SharedRows, OtherMixingIsRefused) {
  const std::map<std::string, LossFunction> losses{
      {"[4, 4] for 4 rows",
       [](const Tensor& y, const Tensor& t) { return mean(square(matmul(y, transpose(t, 0, 1)))); }},
      {"softmax runs along the rows", [](const Tensor& y, const Tensor& t) { return mse(softmax(y, 0), t); }},
      {"cumsum runs along the rows", [](const Tensor& y, const Tensor& t) { return mse(cumsum(y, 0), t); }},
      {"flip runs along the rows", [](const Tensor& y, const Tensor& t) { return mse(flip(y, {0}), t); }},
      {"max runs along the rows", [](const Tensor& y, const Tensor& t) { return amax(y * t); }},
      {"index_select runs along the rows",
       [](const Tensor& y, const Tensor& t) { return mse(index_select(y, 0, argmax(t, 1)), t); }},
      {"its slice runs", [](const Tensor& y, const Tensor& t) { return mse(roll(y, 1, 0), t); }},
      {"avg_pool runs along the rows",
       [](const Tensor& y, const Tensor& /*t*/) {
         return mean(square(avg_pool2d(reshape(y, {1, 1, y.shape()[0], 4}),
                                       {.kernel = {3, 1}, .stride = Size2{1, 1}, .padding = {1, 0}})));
       }},
      {"embedding runs along the rows",
       [](const Tensor& y, const Tensor& t) { return mse(embedding(argmax(t, 1), y), t); }},
      {"slice runs along the rows",
       [](const Tensor& y, const Tensor& t) {
         return mse(slice(concat({y, y}, 0), 0, 1, y.shape()[0] + 1), t);
       }},
      {"reshape runs along the rows",
       [](const Tensor& y, const Tensor& t) {
         return mean(square(sum(reshape(y - t, {2, 2, y.shape()[0]}), {0})));
       }},
      {"slice", [](const Tensor& y, const Tensor& t) { return mse(select(y, 0, 0), select(t, 0, 0)); }},
      {"a constant is 3",
       [](const Tensor& y, const Tensor& t) { return sum(y * t) / static_cast<double>(y.shape()[0] - 1); }},
      {"values depend on the rows",
       [](const Tensor& y, const Tensor& t) { return mean(sum(y * t, {1}) * arange(y.shape()[0])); }},
      {"slices a table",
       [](const Tensor& y, const Tensor& t) {
         return mean(sum(y * t, {1}) * slice(arange(100), 0, 0, y.shape()[0]));
       }},
      {"does not take 5 rows", [](const Tensor& y, const Tensor& t) { return mean(reshape(y * t, {16})); }}};
  for (const auto& [cause, loss] : losses) {
    Meeting meeting;
    TrainingStep step = step_with(loss);
    EXPECT_TRUE(refuses([&] { plan_on_a_rank(step, meeting); }, {"several ranks", cause}));
  }
}

}  // namespace
}  // namespace plumb::test
