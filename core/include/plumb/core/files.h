#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

namespace plumb {

/// Opens a regular file for binary reading. Throws InputError naming the file and the cause.
std::ifstream open_file(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);

using AppendBytes = std::function<void(std::string_view)>;

/// Replaces `path`, all at once, with what `produce` appends. If anything fails, such as a full disk, it
/// throws Error and leaves the old file as it was.
void write_file(const std::filesystem::path& path, const std::function<void(const AppendBytes&)>& produce);
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Throws InputError if write_file() could not even start, so that callers can find out before long work.
void check_writable(const std::filesystem::path& path);

/// `${XDG_CACHE_HOME:-~/.cache}/plumb/NAME`, which need not exist. Empty when neither variable is set.
std::filesystem::path user_cache_folder(std::string_view name);

}  // namespace plumb
