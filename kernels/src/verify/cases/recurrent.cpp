#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

enum class Reads : uint8_t { sequence, last, both };

struct Layer {
  /// [N, T, features]
  Shape x;
  int64_t hidden;
  /// Repeated over the rows. Empty for none.
  std::vector<int64_t> lengths{};
  Reads reads = Reads::both;
  Input::Role x_role = Input::variable;
  Input::Role weights_role = Input::variable;

  int64_t length(int64_t row) const { return lengths.empty() ? x[1] : lengths[row % lengths.size()]; }
};

/// NaN past each row's length, where nothing may look.
Input padded_sequence(const Layer& layer) {
  const auto make = [=](Random& random) {
    return generate(layer.x, [&, offset = int64_t{0}]() mutable {
      const int64_t token = offset++ / layer.x[2];
      return token % layer.x[1] < layer.length(token / layer.x[1]) ? random.normal() : not_a_number;
    });
  };
  return {make, layer.x_role};
}

std::string name_of(std::string_view family, Cell cell, bool reverse, const Layer& layer) {
  return fmt::format("{}{}_{}_to_{}{}{}", family, cell == Cell::lstm ? "lstm" : "gru", label(layer.x),
                     layer.hidden, reverse ? "_reverse" : "", layer.lengths.empty() ? "" : "_ragged");
}

/// x, the four weights and the lengths.
std::vector<Input> inputs_of(Cell cell, const Layer& layer) {
  const int64_t gates = gate_count(cell) * layer.hidden;
  const Tensor lengths =
      generate<int64_t>({layer.x[0]}, [&, row = 0]() mutable { return layer.length(row++); });
  const Input bias = normal({gates}, 0.5).as(layer.weights_role);
  return {padded_sequence(layer),
          weights({gates, layer.x[2]}).as(layer.weights_role),
          weights({gates, layer.hidden}).as(layer.weights_role),
          bias,
          bias,
          layer.lengths.empty() ? absent() : given(lengths)};
}

void add_layer(Cases& cases, std::string_view family, Cell cell, bool reverse, const Layer& layer) {
  cases.add_with_results(name_of(family, cell, reverse, layer), inputs_of(cell, layer),
                         [=, reads = layer.reads](const Tensors& in) {
                           const RecurrentResult result =
                               recurrent(cell, in[0], {in[1], in[2], in[3], in[4]}, in[5], reverse);
                           if (reads == Reads::both) return Tensors{result.sequence, result.last};
                           return Tensors{reads == Reads::last ? result.last : result.sequence};
                         });
}

/// `last` stands for both final states. A GRU has no c.
void add_layer_with_state(Cases& cases, std::string_view family, Cell cell, bool reverse, const Layer& layer,
                          Input::Role h_role = Input::variable, Input::Role c_role = Input::variable) {
  const Shape state{layer.x[0], layer.hidden};
  std::vector<Input> inputs = inputs_of(cell, layer);
  inputs.push_back(uniform(state, -1, 1).as(h_role));
  inputs.push_back(cell == Cell::lstm ? normal(state).as(c_role) : absent());
  cases.add_with_results(
      name_of(family, cell, reverse, layer), inputs, [=, reads = layer.reads](const Tensors& in) {
        const auto [sequence, last] =
            recurrent_from(cell, in[0], {in[6], in[7]}, {in[1], in[2], in[3], in[4]}, in[5], reverse);
        Tensors results;
        if (reads != Reads::last) results.push_back(sequence);
        if (reads != Reads::sequence) results.push_back(last.h);
        if (reads != Reads::sequence && last.c.defined()) results.push_back(last.c);
        return results;
      });
}

void add_state_cases(Cases& cases, Cell cell) {
  for (const bool reverse : {false, true}) {
    for (const Layer& layer : std::vector<Layer>{{{1, 1, 1}, 1},
                                                 {{3, 4, 5}, 6},
                                                 {{2, 3, 4}, 5, {0}},
                                                 {{9, 6, 21}, 37, {6, 2, 5, 0}},
                                                 {{67, 5, 8}, 12, {1, 5, 3, 0, 4, 5, 2}, Reads::last}}) {
      add_layer_with_state(cases, "state_", cell, reverse, layer);
    }
  }
  add_layer_with_state(cases, "state_", cell, false, {{7, 5, 9}, 16, {}, Reads::sequence});
  add_layer_with_state(cases, "state_", cell, true, {{3, 3, 2}, cell == Cell::lstm ? 128 : 160, {3, 0, 2}});
  add_layer_with_state(cases, "state_", cell, false, {{23, 40, 3}, 4, {40, 33, 0, 11, 40}});
  // Large enough that a device's own check works out only some of its rows.
  add_layer_with_state(cases, "state_", cell, false, {{5, 4, 5}, 260, {4, 1, 2}});
  // As a language model carries it, with no gradient.
  add_layer_with_state(cases, "fixed_state_", cell, false, {{3, 4, 5}, 6}, Input::fixed, Input::fixed);
  add_layer_with_state(cases, "fixed_h_", cell, true, {{3, 4, 2}, 7, {4, 0, 2}}, Input::fixed);
  add_layer_with_state(cases, "inference_state_", cell, false,
                       {{3, 1, 5}, 6, {}, Reads::both, Input::fixed, Input::fixed}, Input::fixed,
                       Input::fixed);
}

}  // namespace

void add_recurrent_cases(Cases& cases) {
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    for (const bool reverse : {false, true}) {
      for (const Layer& layer : std::vector<Layer>{{{1, 1, 1}, 1},
                                                   {{3, 4, 2}, 1, {4, 0, 2}},
                                                   {{2, 3, 4}, 5, {0}},
                                                   {{4, 6, 3}, 5, {3, 6, 0, 1}, Reads::last},
                                                   {{7, 5, 9}, 16, {}, Reads::last, Input::fixed},
                                                   {{13, 7, 17}, 16, {5, 1, 0, 4, 2}, Reads::sequence},
                                                   {{1, 9, 6}, 37, {}, Reads::sequence},
                                                   {{9, 6, 21}, 37, {6, 2, 5, 0}},
                                                   {{67, 5, 8}, 12, {1, 5, 3, 0, 4, 5, 2}, Reads::last}}) {
        add_layer(cases, "", cell, reverse, layer);
      }
      add_layer(cases, "", cell, reverse, {{3, 4, 5}, 6});
      add_layer(cases, "frozen_", cell, reverse,
                {{2, 3, 4}, 3, {}, Reads::both, Input::variable, Input::fixed});
      // With no gradient, nothing reads the reserve.
      add_layer(cases, "inference_", cell, reverse,
                {{3, 4, 5}, 6, {}, Reads::both, Input::fixed, Input::fixed});
      add_layer(cases, "inference_", cell, reverse,
                {{2, 3, 4}, 33, {}, Reads::last, Input::fixed, Input::fixed});
    }
    add_state_cases(cases, cell);
    add_layer(cases, "", cell, false, {{5, 3, 270}, 7});
    add_layer(cases, "", cell, true, {{3, 3, 5}, 260, {3, 1, 2}});
    // A GPU keeps these weights on the chip, partly in shared memory; the first fills a block.
    add_layer(cases, "", cell, false, {{3, 3, 2}, cell == Cell::lstm ? 128 : 160, {3, 0, 2}});
    add_layer(cases, "", cell, true, {{1, 3, 2}, 123});
    add_layer(cases, "", cell, false, {{2, 150, 4}, 8, {150, 77}});
    // Several chunks of steps on each thread.
    add_layer(cases, "", cell, true, {{23, 110, 3}, 4, {110, 93, 0, 41, 110}});
    add_layer(cases, "inference_", cell, false,
              {{23, 9, 3}, 4, {9, 2, 7}, Reads::both, Input::fixed, Input::fixed});
  }

  Random random(4);
  for (int index = 0; index < 16; ++index) {
    Layer layer{{between(random, 1, 15), between(random, 1, 8), between(random, 1, 20)},
                between(random, 1, 35)};
    layer.reads = static_cast<Reads>(index % 3);
    for (int64_t row = 0; index >= 4 && row < layer.x[0]; ++row)
      layer.lengths.push_back(between(random, 0, layer.x[1]));
    add_layer(cases, fmt::format("random_{}_", index), index % 2 == 0 ? Cell::lstm : Cell::gru,
              index % 4 >= 2, layer);
  }
}

}  // namespace plumb::verify
