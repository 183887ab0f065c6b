#include "functions.h"

namespace plumb::test {
namespace {

using graph::Argument;
using X = const TensorArg&;

Tensors file_op(const std::string& name, const Argument& arguments) {
  return graph::functions().at(name)(arguments);
}

/// A file's model has one generator, and here it is the last argument.
Tensors dropout_from(const Argument& arguments) {
  arguments.frame.generator = arguments[2].tensor();
  return file_op("dropout", {Json{Json::List{arguments[0].json, arguments[1].json}}, arguments.frame});
}

/// Alone it would have no gradient to compare.
Tensors times_detached(const Argument& arguments) {
  return {arguments[0].tensor() * file_op("detach", arguments)[0]};
}

Tensor cached_attention(X query, X key, X value, X past) {
  return scaled_dot_product_attention(query, key, value, {.past = past});
}

}  // namespace

const graph::Functions& functions() {
  static const graph::Functions all = [] {
    graph::Functions own{{"split", graph::call(split)},
                         {"unbind", graph::call(unbind)},
                         {"index_copy", graph::call(index_copy)},
                         {"cached_attention", graph::call(cached_attention)},
                         {"dropout", dropout_from},
                         {"detach", times_detached}};
    own.insert(graph::functions().begin(), graph::functions().end());
    return own;
  }();
  return all;
}

}  // namespace plumb::test
