#include "plumb/core/ops/batching.h"

#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

template <class T>
Input whole_numbers(const Shape& shape, int64_t low, int64_t high) {
  return {[=](Random& random) { return generate<T>(shape, [&] { return between(random, low, high); }); },
          Input::fixed};
}

void add_images(Cases& cases, const Shape& image, const Shape& sample, bool cropped, bool normalised) {
  constexpr int64_t rows = 11;
  constexpr int64_t samples = 6;
  const Shape values{image.count()};
  // Some windows miss the image altogether.
  const Input crops{[=](Random& random) {
                      return generate<int32_t>({rows, 3}, [&, part = 0]() mutable {
                        return part++ % 3 == 2 ? random.below(2) : between(random, -3, 3);
                      });
                    },
                    Input::fixed};
  cases.add(fmt::format("batching_images_{}_as_{}{}{}", label(image), label(sample),
                        cropped ? "_cropped" : "", normalised ? "_normalised" : ""),
            {indices({rows}, samples), whole_numbers<uint8_t>({samples, image.count()}, 0, 255),
             cropped ? crops : absent(), normalised ? uniform(values, 0, 1).as(Input::fixed) : absent(),
             normalised ? uniform(values, 0.2, 2).as(Input::fixed) : absent()},
            [=](const Tensors& in) { return apply_op(ops::BatchImages{image, sample}, in)[0]; });
}

}  // namespace

void add_batching_cases(Cases& cases) {
  for (const Shape& table : {Shape{1}, Shape{40}, Shape{9, 37}}) {
    cases.add("batching_rows_" + label(table),
              {indices({13}, table[0]), whole_numbers<int32_t>(table, 0, 1 << 30)},
              [](const Tensors& in) { return apply_op(ops::BatchRows{}, in)[0]; });
  }
  for (const bool cropped : {false, true}) {
    add_images(cases, {3, 5, 7}, {3, 5, 7}, cropped, /*normalised=*/true);
    add_images(cases, {3, 7, 5}, {105}, cropped, /*normalised=*/cropped);
    add_images(cases, {1, 3, 8}, {3, 8}, cropped, /*normalised=*/false);
  }
}

}  // namespace plumb::verify
