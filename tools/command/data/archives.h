#pragma once

#include <filesystem>
#include <string>

namespace plumb::cli {

/// Where the files are that a path means, once any archive on it has been unpacked into the cache.
struct Unpacked {
  /// `given` may be an archive, lead into one, as photos.zip/train does, or be a folder that holds just one.
  /// Any other path stays as it is. Throws InputError for an archive that is damaged, unsafe or too large.
  static Unpacked of(const std::filesystem::path& given);

  /// A message about the unpacked files, naming them by the archive.
  std::string as_given(std::string message) const;

  std::filesystem::path path{};
  /// Both empty if there is no archive.
  std::filesystem::path archive{}, folder{};
};

}  // namespace plumb::cli
