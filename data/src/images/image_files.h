#pragma once

#include <map>

#include "class_folders.h"
#include "images/bitmap.h"

namespace plumb {

bool has_png_or_jpeg_name(const std::filesystem::path& file);

/// The same whether they are held or streamed, and quick for any number of files.
void add_images(Fingerprint& fingerprint, const LabelledFiles& files);

/// The lowest and highest values in each of the files that have 16 bits, by its name.
using ValuesByFile = std::map<std::string, PixelRange>;
ValuesByFile values_in_images(const std::vector<std::string>& paths, int threads);

/// What decoding has found, in the order of the files.
struct Findings {
  /// A message for each file, with its name.
  std::vector<std::string> unreadable{};
  /// The names of those with Bitmap::ends_early.
  std::vector<std::string> end_early{};
  /// How many are not shown over white.
  int64_t lost_on_white = 0;
  /// How many will be decoded again for each batch.
  int64_t streamed = 0;

  /// Throws InputError, naming all the unreadable files.
  void require_readable() const;
};

// Both decode every file now, and add to `found`. Their batches have the same bits.

/// At the reading's shape, and so not for a resized crop.
std::shared_ptr<const Dataset> hold_images(const LabelledFiles& files, const ImageReading& reading,
                                           const DataOptions& options, Findings& found);
/// Keeps the images that fit in `room` bytes at their own size, and decodes the others again for each batch.
std::shared_ptr<const Dataset> stream_images(const LabelledFiles& files, const ImageReading& reading,
                                             const DataOptions& options, int64_t room, Findings& found);

}  // namespace plumb
