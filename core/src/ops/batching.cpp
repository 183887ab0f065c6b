#include "plumb/core/ops/batching.h"

#include <cmath>
#include <limits>

#include "check.h"
#include "indexing.h"

namespace plumb::ops {
namespace {

int64_t row_count(const TensorType& rows) {
  require(rows.dtype == DType::int64 && rows.shape.rank() == 1, "the rows must be int64 [N]");
  return rows.shape[0];
}

}  // namespace

Types BatchRows::infer(const Types& in) {
  const Shape& table = in.at(1).shape;
  require(in[1].dtype == DType::int32 && (table.rank() == 1 || table.rank() == 2),
          "the table must be int32, [samples] or [samples, width]");
  return {{table.with(0, row_count(in[0])), DType::int64}};
}

void BatchRows::reference(Arrays& in, Arrays& out) {
  const int64_t width = in[1].shape.count() / in[1].shape[0];
  for (int64_t i = 0; i < out[0].shape.count(); ++i)
    out[0].values[i] = in[1].values[static_cast<int64_t>(in[0](i / width)) * width + i % width];
}

Types BatchImages::infer(const Types& in) const {
  const int64_t values = image.count();
  require(image.rank() == 3 && values <= std::numeric_limits<int32_t>::max(),
          "an image must be [channels, height, width], with fewer than 2^31 values");
  require(sample == image || (sample.rank() < 3 && sample.count() == values),
          "a sample must have the image's shape, or its values on fewer axes");
  const int64_t count = row_count(in.at(rows));
  require(in.at(pixels).shape.rank() == 2, "the pixels must be [samples, values]");
  require_type(in[pixels], {in[pixels].shape.with(1, values), DType::uint8}, "the pixels");
  require_optional(in.at(crops), {{count, 3}, DType::int32}, "the crops");
  require_optional(in.at(means), {{values}, DType::float32}, "the means");
  require(in.at(deviations) == in[means], "the deviations must be of the same type as the means");
  std::vector<int64_t> sizes{count};
  sizes.insert(sizes.end(), sample.begin(), sample.end());
  return {{Shape(sizes), DType::float32}};
}

void BatchImages::reference(Arrays& in, Arrays& out) const {
  const int64_t height = image[1];
  const int64_t width = image[2];
  const auto offset = [&](int64_t channel, int64_t y, int64_t x) {
    return channels_last() ? (y * width + x) * image[0] + channel : (channel * height + y) * width + x;
  };
  for_each_index({in[rows].shape[0], image[0], height, width}, [&](const Shape::Index& index) {
    const int64_t row = index[0];
    const auto crop = [&](int part) { return in[crops].present() ? std::llround(in[crops](row, part)) : 0; };
    const int64_t y = crop(0) + index[2];
    const int64_t x = crop(1) + (crop(2) != 0 ? width - 1 - index[3] : index[3]);
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    double value = inside ? in[pixels](std::llround(in[rows](row)), offset(index[1], y, x)) / 255 : 0;
    const int64_t place = offset(index[1], index[2], index[3]);
    if (in[means].present()) value = (value - in[means](place)) / in[deviations](place);
    out[0].values[row * image.count() + place] = value;
  });
}

InputRule BatchImages::input(int index, const Types& in) {
  if (index == rows) return BatchRows::input(index, in);
  if (index == deviations) return InputRule::positive(InputRule::as_stored);
  return index == means ? InputRule{InputRule::as_stored}
                        : InputRule{InputRule::as_stored, 0, index == pixels ? 256.0 : 2.0};
}

std::string BatchImages::attributes() const { return image.text() + " as " + sample.text(); }

}  // namespace plumb::ops
