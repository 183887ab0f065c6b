#include "images/bitmap.h"

namespace plumb {

int exif_orientation(std::string_view exif) {
  constexpr int upright = 1;
  constexpr size_t orientation_tag = 0x112, short_type = 3, entry_bytes = 12;
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return upright;
  // 0 past the end.
  const auto number = [&](size_t place, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && place + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[place + (big_endian ? i : bytes - 1 - i)]);
    return value;
  };

  const size_t directory = number(4, 4);
  for (size_t index = 0, count = number(directory, 2); index < count; ++index) {
    // A tag, a type, a count, and the value.
    const size_t entry = directory + 2 + index * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const size_t value = number(entry + 8, number(entry + 2, 2) == short_type ? 2 : 4);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : upright;
  }
  return upright;
}

}  // namespace plumb
