#include "plumb/core/ctc.h"

#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

struct Transcripts {
  int64_t time, classes, most_labels;
  std::vector<int64_t> frames, labels;
};

/// Any class but the blank. With few classes, many labels repeat the one before.
Input labels_of(const Transcripts& batch, int64_t blank) {
  return {[=](Random& random) {
            return generate<int64_t>({std::ssize(batch.frames), batch.most_labels}, [&] {
              return (blank + 1 + random.below(batch.classes - 1)) % batch.classes;
            });
          },
          Input::fixed};
}

void add_transcripts(Cases& cases, const std::string& name, const Transcripts& batch,
                     const CtcOptions& options) {
  const Shape rows{std::ssize(batch.frames)};
  const Shape logits{batch.time, rows[0], batch.classes};
  cases.add(fmt::format("ctc_{}_{}", name, label(logits)),
            {normal(logits, 2), labels_of(batch, options.blank), given(integers(rows, batch.frames)),
             given(integers(rows, batch.labels))},
            [=](const Tensors& in) { return ctc_loss(log_softmax(in[0], 2), in[1], in[2], in[3], options); });
}

}  // namespace

void add_ctc_cases(Cases& cases) {
  add_transcripts(cases, "mean", {9, 5, 4, {9, 7, 3, 1}, {4, 2, 0, 1}}, {});
  add_transcripts(cases, "of_each", {7, 3, 3, {7, 6, 0}, {3, 3, 0}},
                  {.blank = 2, .reduction = Reduction::none});
  add_transcripts(cases, "one_frame", {1, 2, 1, {1}, {1}}, {.reduction = Reduction::sum});
  add_transcripts(cases, "too_few_frames", {5, 2, 4, {5, 5, 0, 2}, {3, 4, 1, 3}}, {.zero_infinity = true});
  add_transcripts(cases, "many_rows", {3, 4, 1, std::vector<int64_t>(41, 3), std::vector<int64_t>(41, 1)},
                  {});
  // More states than a GPU's block has threads.
  add_transcripts(cases, "long", {170, 29, 131, {170, 40}, {131, 9}}, {.blank = 28});
}

}  // namespace plumb::verify
