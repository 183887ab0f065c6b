#include "plumb/core/ops/window.h"

#include "check.h"

namespace plumb {
namespace {

void require_range(Size2 size, int64_t least, std::string_view what) {
  constexpr int64_t largest_size = Window::largest_size;
  require(size.h >= least && size.w >= least && size.h <= largest_size && size.w <= largest_size,
          "the {} must be from {} to {}, not {}", what, least, largest_size, size.text());
}

}  // namespace

std::string Size2::text() const { return fmt::format("{}x{}", h, w); }

Window Window::over(Size2 input, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation, bool ceil_mode) {
  require_range(kernel, 1, "kernel");
  require_range(stride, 1, "stride");
  require_range(padding, 0, "padding");
  require_range(dilation, 1, "dilation");
  const Size2 span(dilation.h * (kernel.h - 1) + 1, dilation.w * (kernel.w - 1) + 1);
  const Size2 padded(input.h + 2 * padding.h, input.w + 2 * padding.w);
  const auto windows = [&](int64_t Size2::* along) {
    const int64_t room = padded.*along - span.*along + (ceil_mode ? stride.*along - 1 : 0);
    require(room >= 0, "the window spans {}, more than the padded image's {}", span.text(), padded.text());
    const int64_t last = room / stride.*along;
    return ceil_mode && last * stride.*along >= input.*along + padding.*along ? last : last + 1;
  };
  const Size2 output(windows(&Size2::h), windows(&Size2::w));
  return {input, output, kernel, stride, padding, dilation};
}

std::string Window::text() const {
  std::string text = kernel.text();
  if (stride != 1) text += ", stride " + stride.text();
  if (padding != 0) text += ", padding " + padding.text();
  if (dilation != 1) text += ", dilation " + dilation.text();
  return text;
}

}  // namespace plumb
