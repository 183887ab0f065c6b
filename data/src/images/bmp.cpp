#include <algorithm>
#include <array>
#include <cstdlib>

#include "images/bitmap.h"
#include "plumb/core/error.h"

// The offsets are those of Windows' BITMAPFILEHEADER and BITMAPV5HEADER. Older headers are shorter.

namespace plumb {
namespace {

class BmpReader {
 public:
  explicit BmpReader(std::string_view bytes) : bytes_(bytes) {}

  Bitmap decode() {
    if (!is_known_kind()) throw InputError("the BMP file is damaged or of a rare kind; save it as PNG");
    const bool in_runs = coding_ == runs_of_8 || coding_ == runs_of_4;
    constexpr int64_t best_run_ratio = 128;
    check_pixel_count(width_, std::abs(height_),
                      std::ssize(bytes_) * (in_runs ? best_run_ratio : 8 / std::min(bits_, 8U)));
    image_ = {width_, std::abs(height_), 4};
    image_.pixels.resize(image_.width * image_.height * image_.channels);
    in_runs ? read_runs() : read_rows();
    return std::move(image_);
  }

 private:
  enum Coding : uint8_t { plain, runs_of_8, runs_of_4, masked };
  static constexpr size_t file_header = 14;

  bool is_known_kind() const {
    if (coding_ == runs_of_8 || coding_ == runs_of_4) return bits_ == (coding_ == runs_of_8 ? 8 : 4);
    if (coding_ == masked) return bits_ == 16 || bits_ == 32;
    return coding_ == plain && std::ranges::count(std::array{1U, 4U, 8U, 16U, 24U, 32U}, bits_) > 0;
  }

  uint32_t number(size_t place, size_t count) const {
    if (place + count > bytes_.size()) throw InputError("the BMP file is cut off");
    uint32_t value = 0;
    for (size_t i = 0; i < count; ++i) value |= uint32_t{static_cast<uint8_t>(bytes_[place + i])} << (8 * i);
    return value;
  }

  /// The value of a pixel among those that start at `place`. Within a byte, the first has the highest bits.
  uint32_t packed(size_t place, int64_t x) const {
    if (bits_ >= 8) return number(place + x * bits_ / 8, bits_ / 8);
    return number(place + x * bits_ / 8, 1) >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1);
  }

  /// Of red, green, blue and alpha.
  std::array<uint32_t, 4> read_masks() const {
    if (coding_ == masked)
      return {number(54, 4), number(58, 4), number(62, 4), header_ >= 56 ? number(66, 4) : 0};
    return bits_ == 16 ? std::array<uint32_t, 4>{0x7c00, 0x3e0, 0x1f}
                       : std::array<uint32_t, 4>{0xff0000, 0xff00, 0xff};
  }

  /// Rows count from the bottom, unless the height is negative.
  void put(int64_t x, int64_t row, uint32_t value) {
    if (x >= image_.width || row >= image_.height) return;
    if (bits_ <= 8) {
      const size_t entry = file_header + header_ + size_t{value} * (is_core_ ? 3 : 4);
      value = entry + 3 <= first_pixel_ ? number(entry, 3) : 0;
    }
    uint8_t* out = &image_.pixels[((height_ < 0 ? row : height_ - 1 - row) * width_ + x) * image_.channels];
    for (const uint64_t mask : masks_) *out++ = mask == 0 ? 255 : (value & mask) * 255 / mask;
  }

  void read_rows() {
    const int64_t row_bytes = (width_ * bits_ + 31) / 32 * 4;
    for (int64_t row = 0; row < image_.height; ++row) {
      for (int64_t x = 0; x < width_; ++x) put(x, row, packed(first_pixel_ + row * row_bytes, x));
    }
  }

  /// Pixels that the runs skip stay transparent.
  void read_runs() {
    constexpr uint32_t end_of_row = 0, end_of_image = 1, jump = 2;
    size_t place = first_pixel_;
    for (int64_t x = 0, row = 0; row < image_.height && !(row == image_.height - 1 && x >= width_);) {
      const uint32_t count = number(place, 1), code = number(place + 1, 1);
      place += 2;
      if (count > 0) {
        for (uint32_t i = 0; i < count; ++i) put(x++, row, packed(place - 1, i % (8 / bits_)));
      } else if (code == end_of_row) {
        x = 0;
        ++row;
      } else if (code == end_of_image) {
        return;
      } else if (code == jump) {
        x += number(place++, 1);
        row += number(place++, 1);
      } else {
        for (uint32_t i = 0; i < code; ++i) put(x++, row, packed(place, i));
        place += size_t{(code * bits_ + 15) / 16} * 2;
      }
    }
  }

  std::string_view bytes_;
  size_t first_pixel_ = number(10, 4), header_ = number(file_header, 4);
  /// OS/2's header, with sizes of 16 bits.
  bool is_core_ = header_ == 12;
  int64_t width_ = is_core_ ? number(18, 2) : int64_t{static_cast<int32_t>(number(18, 4))};
  int64_t height_ = is_core_ ? number(20, 2) : int64_t{static_cast<int32_t>(number(22, 4))};
  uint32_t bits_ = number(is_core_ ? 24 : 28, 2), coding_ = header_ < 40 ? 0 : number(30, 4);
  std::array<uint32_t, 4> masks_ = read_masks();
  Bitmap image_;
};

}  // namespace

Bitmap decode_bmp(std::string_view bytes) { return BmpReader(bytes).decode(); }

}  // namespace plumb
