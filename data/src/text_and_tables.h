#pragma once

#include "plumb/data/dataset.h"

// The readers of docs/text-and-tables.md.

namespace plumb {

/// Whether the workload, the options or the saved weights call for texts.
bool takes_texts(const DataOptions& options);

/// Whether the model takes windows of running text, and not a class for each text.
bool models_language(const SampleFormat& format);

/// Texts, a series or a plain table, by what the workload takes.
Data load_csv(const std::filesystem::path& path, const DataOptions& options);

bool is_text_file(const std::filesystem::path& file);
/// A folder of .txt files for each class. With `options.test_only` or for a language model, also a folder of
/// them, or just one.
Data load_text_files(const std::filesystem::path& path, const DataOptions& options);

}  // namespace plumb
