#include "plumb/core/plain_recurrent.h"

#include <fmt/core.h>

#include "verify/cases.h"

namespace plumb::verify {
namespace {

void add_plain_layer(Cases& cases, Nonlinearity nonlinearity, bool reverse, const Shape& x, int64_t hidden,
                     bool has_state) {
  cases.add_with_results(
      fmt::format("plain_recurrent_{}_{}_to_{}{}{}", nonlinearity == Nonlinearity::tanh ? "tanh" : "relu",
                  label(x), hidden, reverse ? "_reverse" : "", has_state ? "_from_state" : ""),
      {normal(x), weights({hidden, x[2]}), weights({hidden, hidden}), normal({hidden}, 0.3),
       normal({hidden}, 0.3), has_state ? normal({x[0], hidden}) : absent()},
      [=](const Tensors& in) {
        const auto [sequence, last] =
            plain_recurrent(nonlinearity, in[0], {in[1], in[2], in[3], in[4]}, in[5], reverse);
        return Tensors{sequence, last};
      });
}

}  // namespace

void add_plain_recurrent_cases(Cases& cases) {
  for (const Nonlinearity nonlinearity : {Nonlinearity::tanh, Nonlinearity::relu}) {
    for (const bool reverse : {false, true})
      add_plain_layer(cases, nonlinearity, reverse, {3, 5, 4}, 7, reverse);
  }
  add_plain_layer(cases, Nonlinearity::tanh, false, {1, 1, 1}, 1, false);
  add_plain_layer(cases, Nonlinearity::tanh, true, {2, 1, 3}, 5, true);
  add_plain_layer(cases, Nonlinearity::tanh, false, {1, 9, 3}, 37, true);
  // Enough for several threads.
  add_plain_layer(cases, Nonlinearity::tanh, true, {67, 3, 2}, 130, false);
}

}  // namespace plumb::verify
