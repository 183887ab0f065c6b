#include "cuda/signature.h"

#include <fmt/core.h>
#include <numeric>

namespace plumb::cuda {
namespace {

std::string types_of(const std::vector<Value>& values) {
  std::string text;
  for (Value value : values) {
    // Only the alignment of an offset matters, so the slices of one tensor share a choice.
    if (value.view && value.view->offset > 0)
      value.view->offset = std::gcd(value.view->offset, int64_t{Memory::alignment});
    text += " " + (value.present() ? value.text() + value.view_text() : "_");
  }
  return text;
}

}  // namespace

std::string signature_of(const Node& node) {
  std::string text = fmt::format("{}{} ->{}", node.op.text(), types_of(node.inputs), types_of(node.outputs));
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index].unread) text += fmt::format(" unread({})", index);
  }
  if (node.tf32) text += " tf32";
  return text + node.epilogue_text([](int input) { return std::to_string(input); });
}

}  // namespace plumb::cuda
