#include "plumb/data/encoding.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "table/calendar.h"

namespace plumb {

// nlohmann::json finds these by their arguments' namespace.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, mean, deviation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnEncoding, name, scaling, categories)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SeriesEncoding, time, step, cycles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnusedColumn, name, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PixelEncoding, bytes, divisor, least, most)

namespace {

using Json = nlohmann::json;

constexpr const char* classes_key = "plumb_classes";
constexpr const char* vocabulary_key = "plumb_vocabulary";
constexpr const char* bytes_key = "plumb_reads_bytes";
constexpr const char* alphabet_key = "plumb_alphabet";
constexpr const char* vectors_key = "plumb_word_vectors";
constexpr const char* text_key = "plumb_text_column";
constexpr const char* target_key = "plumb_target";
constexpr const char* columns_key = "plumb_columns";
constexpr const char* series_key = "plumb_series";
constexpr const char* images_key = "plumb_images";
constexpr const char* left_out_key = "plumb_left_out";
constexpr const char* pixels_key = "plumb_pixels";
constexpr const char* normalized_key = "plumb_came_normalized";
constexpr const char* target_divisor_key = "plumb_target_divisor";
constexpr const char* reading_key = "plumb_reading_version";

std::string written(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

InputError damage_in(const char* key) { return InputError(fmt::format("the weights' {} is damaged", key)); }

void require_sound(bool sound, const char* key) {
  if (!sound) throw damage_in(key);
}

template <class T>
std::optional<T> read(const Metadata& metadata, const char* key) {
  if (!metadata.contains(key)) return std::nullopt;
  try {
    return Json::parse(metadata.at(key)).get<T>();
  } catch (const Json::exception&) {
    throw damage_in(key);
  }
}

bool is_sound(const ColumnEncoding& column) { return column.scaling.deviation > 0; }

bool is_cycle(const std::string& name) {
  return std::ranges::find(cycles, name, &Cycle::name) != cycles.end();
}

}  // namespace

Metadata Encoding::to_metadata() const {
  Metadata metadata{{reading_key, written(version)}};
  if (!classes.empty()) metadata[classes_key] = written(classes);
  if (vocabulary) metadata[vocabulary_key] = vocabulary->text();
  if (reads_bytes) metadata[bytes_key] = written(true);
  if (!alphabet.empty()) metadata[alphabet_key] = written(alphabet);
  if (!word_vectors.empty()) metadata[vectors_key] = word_vectors;
  if (!text_column.empty()) metadata[text_key] = text_column;
  if (target) metadata[target_key] = written(*target);
  if (!columns.empty()) metadata[columns_key] = written(columns);
  if (series) metadata[series_key] = written(*series);
  if (images) metadata[images_key] = images->to_json();
  if (!left_out.empty()) metadata[left_out_key] = written(left_out);
  if (pixels) metadata[pixels_key] = written(*pixels);
  if (came_normalized) metadata[normalized_key] = written(true);
  if (target_divisor) metadata[target_divisor_key] = written(*target_divisor);
  return metadata;
}

Encoding Encoding::from_metadata(const Metadata& metadata) {
  Encoding encoding{.version = read<int>(metadata, reading_key).value_or(1)};
  if (encoding.version > newest_version) {
    throw InputError(fmt::format("its {} is {}, and this build reads up to {}; use a newer Plumb",
                                 reading_key, encoding.version, newest_version));
  }
  if (auto names = read<std::vector<std::string>>(metadata, classes_key))
    encoding.classes = std::move(*names);
  if (metadata.contains(vocabulary_key))
    encoding.vocabulary = Vocabulary::from_text(metadata.at(vocabulary_key));
  encoding.reads_bytes = read<bool>(metadata, bytes_key).value_or(false);
  encoding.alphabet = read<std::string>(metadata, alphabet_key).value_or("");
  if (metadata.contains(vectors_key)) encoding.word_vectors = metadata.at(vectors_key);
  if (metadata.contains(text_key)) encoding.text_column = metadata.at(text_key);
  encoding.target = read<ColumnEncoding>(metadata, target_key);
  if (auto list = read<std::vector<ColumnEncoding>>(metadata, columns_key))
    encoding.columns = std::move(*list);
  encoding.series = read<SeriesEncoding>(metadata, series_key);
  if (metadata.contains(images_key)) encoding.images = ImageOptions::from_json(metadata.at(images_key));
  if (auto list = read<std::vector<UnusedColumn>>(metadata, left_out_key))
    encoding.left_out = std::move(*list);
  encoding.pixels = read<PixelEncoding>(metadata, pixels_key);
  encoding.came_normalized = read<bool>(metadata, normalized_key).value_or(false);
  encoding.target_divisor = read<double>(metadata, target_divisor_key);

  require_sound(!encoding.pixels || encoding.pixels->divisor > 0, pixels_key);
  require_sound(encoding.target_divisor.value_or(1) > 0, target_divisor_key);
  require_sound(encoding.target ? is_sound(*encoding.target) && encoding.target->categories.empty()
                                : encoding.columns.empty(),
                target_key);
  require_sound(std::ranges::all_of(encoding.columns, is_sound), columns_key);
  if (encoding.series) {
    // The first column of a series is its target.
    require_sound(!encoding.columns.empty() && encoding.columns[0].categories.empty(), columns_key);
    require_sound(std::ranges::all_of(encoding.series->cycles, is_cycle), series_key);
  }
  return encoding;
}

}  // namespace plumb
