#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// Sorted, since file systems differ in their order. Leaves out what is hidden, or made by an operating
/// system.
std::vector<std::filesystem::directory_entry> visible_entries(const std::filesystem::path& folder);

/// Tells a kind of file by its name, or by its first bytes.
using FileKind = bool (*)(const std::filesystem::path&);
/// Whether such a file lies in the folder, or up to `depth` folders further down.
bool leads_to(FileKind kind, const std::filesystem::path& folder, int depth = 3);
/// The folders in `folder` that lead to such a file, sorted.
std::vector<std::filesystem::path> folders_of(FileKind kind, const std::filesystem::path& folder);

/// Adds a notice if such files lie right in a folder whose data set is further down.
void note_loose_samples(const std::filesystem::path& folder, FileKind kind,
                        std::vector<std::string>& notices);

/// Changes only A to Z.
std::string lower_case(std::string text);
/// Such as ".png", in lower case.
std::string extension_of(const std::filesystem::path& path);

enum class Part : uint8_t { train, validation, test };
/// The part that a folder or an array of this name is, in any case: "train", "Val", "testing" and so on.
std::optional<Part> part_named(const std::string& name);

}  // namespace plumb
