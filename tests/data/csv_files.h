#pragma once

#include <fmt/format.h>

#include "data/sample_files.h"

namespace plumb {

/// With every `from` replaced.
inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

inline std::string utf16_bytes(std::u16string_view text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : text)
    bytes +=
        {static_cast<char>(big_endian ? unit >> 8 : unit), static_cast<char>(big_endian ? unit : unit >> 8)};
  return bytes;
}

inline std::string utf16_file(std::string_view ascii) {
  return utf16_bytes(u"\uFEFF" + std::u16string(ascii.begin(), ascii.end()));
}

/// Matches data with all of these parts in one of its notices.
template <class... Parts>
auto Notes(Parts... parts) {
  return testing::Field(&Data::notices, testing::Contains(testing::AllOf(testing::HasSubstr(parts)...)));
}

/// The same of a line of its description.
template <class... Parts>
auto Says(Parts... parts) {
  return testing::Field(&Data::description, testing::Contains(testing::AllOf(testing::HasSubstr(parts)...)));
}

class CsvTest : public DataTest {
 protected:
  Data read(std::string_view contents) const { return load_data(put("my data.csv", contents), options); }
  /// For Refuses().
  std::function<void()> reading(const std::string& contents) const {
    return [this, contents] { read(contents); };
  }
  /// As `plumb eval` reads new files, with weights trained on `data`.
  void use_weights_of(const Data& data) {
    options.encoding = Encoding::from_metadata(data.encoding.to_metadata());
    options.test_only = true;
    options.validation = 0;
    options.table = {};
  }
};

}  // namespace plumb
