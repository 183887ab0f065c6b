#include <algorithm>
#include <cmath>

#include "arrays/array.h"
#include "images/image_set.h"
#include "imported_format.h"
#include "numbered_classes.h"
#include "probabilities.h"
#include "readers.h"
#include "tensor_set.h"
#include "text/strings.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// How far noise or resampling may take pixels outside 0 to 1.
constexpr double overshoot = 0.25;

Shape sample_shape(const NumberArray& array) {
  return Shape(std::span(array.shape.begin() + 1, array.shape.end()));
}

std::vector<int64_t> without_ones(const Shape& shape) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return sizes;
}

/// Brings channels-last images to PyTorch's order, and returns the shape that the workload must have for
/// these samples: `wanted`, or else their own if only their features differ.
Shape fit_samples(const std::string& place, NumberArray& array, const Shape& wanted, std::string_view what) {
  const Shape given = sample_shape(array);
  if (given == wanted) return wanted;
  if (given.rank() == 3) {
    const Shape channels_first{given[2], given[0], given[1]};
    const bool flattened = wanted == Shape{given.count()} && given[2] <= 4 && given[2] < given[0];
    if (flattened || wanted == channels_first) {
      array = transposed(array, {0, 3, 1, 2});
      return wanted;
    }
  }
  // A flat colour image could be in either order.
  const bool flat_grey = given == Shape{wanted.count()} && without_ones(wanted).size() <= 2;
  if (without_ones(given) == without_ones(wanted) || wanted == Shape{given.count()} || flat_grey)
    return wanted;
  if (given.rank() == wanted.rank() && (given.rank() == 1 || (given.rank() == 2 && given[0] == wanted[0])))
    return given;
  reject(place, "its samples are {}, but the workload's {} is {}", given.text(), what, wanted.text());
}

/// The least and the largest value.
std::pair<double, double> range_of(const NumberArray& array) {
  const auto range = [](const auto& values) {
    const auto [least, most] = std::ranges::minmax(values);
    return std::pair<double, double>(least, most);
  };
  return std::visit(range, array.values);
}

/// Bytes are pixels, unless the weights were trained on values of another type: then they must be alike.
PixelEncoding scale_for(const std::string& place, const NumberArray& array, const DataOptions& options) {
  const bool bytes = std::holds_alternative<std::vector<uint8_t>>(array.values);
  const auto [least, most] = range_of(array);
  const auto dividing = [&, low = least, high = most](double divisor) {
    return PixelEncoding{bytes, divisor, low / divisor, high / divisor};
  };
  if (options.pixel_scale) return dividing(*options.pixel_scale);
  if (options.encoding && options.encoding->pixels) {
    const PixelEncoding& saved = *options.encoding->pixels;
    if (saved.bytes == bytes) return dividing(saved.divisor);
    for (const double divisor : {saved.divisor, 1.0, 255.0}) {
      if (saved.is_like(least / divisor, most / divisor)) return dividing(divisor);
    }
    if (options.test_only) {
      reject(
          place,
          "ambiguous, since it holds {} from {} to {}, but the weights were trained on {} that became {:.4g} "
          "to {:.4g}; give --pixel-scale 255 to divide it by that, or 1 to take it as it is",
          bytes ? "bytes" : "numbers", least, most, saved.bytes ? "bytes" : "other numbers", saved.least,
          saved.most);
    }
  }
  // Such as flags, counts, or pixels of a few bits. Earlier weights took all bytes for pixels.
  if (bytes && most > 0 && most < 32 && !(options.encoding && options.encoding->version == 1)) {
    reject(
        place,
        "ambiguous, since its bytes only reach {}, and may not be pixels; give --pixel-scale 255 to divide "
        "them by that, or 1 to take them as they are",
        most);
  }
  return dividing(bytes ? 255 : 1);
}

std::vector<float> floats_of(const std::string& place, NumberArray array, double divisor) {
  std::vector<float> floats;
  if (auto* given = std::get_if<std::vector<float>>(&array.values)) {
    floats = std::move(*given);
  } else {
    std::visit([&](const auto& values) { floats.assign(values.begin(), values.end()); }, array.values);
  }
  for (float& value : floats) value /= static_cast<float>(divisor);
  const auto wrong = std::ranges::find_if_not(floats, [](float value) { return std::isfinite(value); });
  if (wrong != floats.end())
    reject(place, "sample {} holds {}, and only finite float32 values can be used",
           (wrong - floats.begin()) / sample_shape(array).count(), *wrong);
  return floats;
}

/// As for images, on values in PyTorch's order.
void normalize_images(const std::string& place, std::vector<float>& values, const Shape& image,
                      const Normalization& normalization) {
  const size_t channels = image.rank() == 3 ? image[0] : 1, area = image.count() / channels;
  const auto by_channel = [&](const std::vector<double>& given, float otherwise) {
    if (given.size() > 1 && given.size() != channels)
      reject(place, "the workload normalises {} channels, but its samples are {}", given.size(),
             image.text());
    std::vector<float> all(channels, otherwise);
    for (size_t channel = 0; channel < channels && !given.empty(); ++channel)
      all[channel] = static_cast<float>(given[channel % given.size()]);
    return all;
  };
  const std::vector<float> means = by_channel(normalization.mean, 0),
                           deviations = by_channel(normalization.std, 1);
  for (size_t plane = 0; plane < values.size() / area; ++plane) {
    for (float& value : std::span(values).subspan(plane * area, area))
      value = (value - means[plane % channels]) / deviations[plane % channels];
  }
}

/// All are from 0 to below `limit`, or `ignored`.
std::vector<int64_t> whole_numbers_of(const std::string& place, const NumberArray& array, int64_t limit,
                                      std::string_view what, std::optional<int64_t> ignored = std::nullopt) {
  const auto convert = [&](const auto& values) {
    std::vector<int64_t> numbers(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto value = static_cast<double>(values[i]);
      if (ignored && value == static_cast<double>(*ignored)) {
        numbers[i] = *ignored;
        continue;
      }
      if (!(value >= 0 && value < static_cast<double>(limit) && value == std::floor(value))) {
        reject(place, "sample {} holds {}, but {} must be a whole number from 0 to {}{}",
               i / sample_shape(array).count(), values[i], what, limit - 1,
               ignored ? fmt::format(", or {} to be ignored", *ignored) : "");
      }
      numbers[i] = static_cast<int64_t>(value);
    }
    return numbers;
  };
  return std::visit(convert, array.values);
}

std::vector<int64_t> labels_of(const std::string& place, const NumberArray& array,
                               const DataOptions& options) {
  const int64_t width = sample_shape(array).count();
  const int64_t limit = std::max(options.format.classes, NumberedClasses::max_count);
  if (width == 1) return whole_numbers_of(place, array, limit, "a class", options.format.ignored_label);
  if (array.shape.rank() != 2)
    reject(place, "it is {}, but labels must be [samples], or one-hot [samples, classes]",
           array.shape.text());
  const std::vector<int64_t> marks = whole_numbers_of(place, array, 2, "each value of a one-hot label");
  std::vector<int64_t> labels;
  for (auto row = marks.begin(); row != marks.end(); row += width) {
    if (std::count(row, row + width, 1) != 1)
      reject(place, "the label of sample {} is not one-hot: it must mark just one class", labels.size());
    labels.push_back(std::find(row, row + width, 1) - row);
  }
  return labels;
}

/// An input after the first. One of the two is filled.
struct OtherRows {
  std::vector<int64_t> ids{};
  std::vector<float> numbers{};
};

/// One part, as its batches will have it. Of the first three one is filled, and of the next three one at
/// most.
struct Rows {
  std::vector<uint8_t> pixels{};
  std::vector<int64_t> tokens{};
  std::vector<float> inputs{};
  std::vector<int64_t> labels{};
  /// For a model with a label for each pixel or token.
  std::vector<int64_t> label_maps{};
  std::vector<float> targets{};
  std::vector<int64_t> lengths{};
  int64_t count = 0;
  /// Of the pixels: [channels, height, width].
  Shape image{};
  std::vector<OtherRows> others{};

  int64_t size() const { return count; }
  Rows select(std::span<const int64_t> rows) const {
    const auto of = [&](const auto& table) { return select_rows(table, rows, std::ssize(table) / count); };
    Rows selected{of(pixels),  of(tokens),  of(inputs),       of(labels), of(label_maps),
                  of(targets), of(lengths), std::ssize(rows), image};
    for (const OtherRows& other : others) selected.others.push_back({of(other.ids), of(other.numbers)});
    return selected;
  }
};

/// Reads each part for one format, which the first may change.
class PartReader {
 public:
  PartReader(const DataOptions& options, Data& data) : options_(options), data_(data), classes_(options) {}

  Rows read(const PartSources& sources) {
    Rows rows;
    read_inputs(sources.input.value(), rows);
    for (size_t other = 0; other < data_.format.other_inputs.size(); ++other) {
      const ArraySource& source = sources.others.at(other).value();
      rows.others.push_back(read_other(source, data_.format.other_inputs[other], rows.count));
      if (data_.format.other_inputs[other].is_probability)
        require_probabilities(source.place, "it", rows.others.back().numbers, "save it so");
    }
    if (sources.target) read_targets(*sources.target, rows);
    if (sources.lengths) {
      const NumberArray lengths = read_rows(*sources.lengths, rows.count);
      if (sample_shape(lengths).count() != 1)
        reject(sources.lengths->place, "it is {}, but a sample has one length", lengths.shape.text());
      rows.lengths = whole_numbers_of(sources.lengths->place, lengths, data_.format.input[0] + 1, "a length");
    }
    // A language model's classes are too many to name by number.
    if (data_.format.classes > 0 && (data_.format.labels.rank() == 0 || !options_.classes.empty()))
      classes_.describe(data_);
    if (data_.format.classes == 0 && data_.format.is_binary() && options_.encoding)
      data_.encoding.classes = options_.encoding->classes;
    classes_.close();
    first_ = false;
    return rows;
  }

 private:
  /// `count` is 0 for any number of rows.
  static NumberArray read_rows(const ArraySource& source, int64_t count) {
    NumberArray array = source.read();
    if (array.shape.rank() == 0)
      reject(source.place, "it is a single number, and must have a row for each sample");
    if (count > 0 && array.shape[0] != count)
      reject(source.place, "it has {} rows, but the inputs have {}", array.shape[0], count);
    return array;
  }

  void fit(const ArraySource& source, NumberArray& array, Shape& wanted, std::string_view what) const {
    const Shape needed = fit_samples(source.place, array, wanted, what);
    if (needed != wanted && options_.imported)
      reject(source.place,
             "its samples are {}, but the model's {} is {}; give it that shape in the model file, and import "
             "that again",
             needed.text(), what, wanted.text());
    if (needed != wanted && (!first_ || options_.test_only))
      reject(source.place, "its samples are {}, but those of training are {}", needed.text(), wanted.text());
    wanted = needed;
  }

  void read_inputs(const ArraySource& source, Rows& rows) {
    SampleFormat& format = data_.format;
    NumberArray array = read_rows(source, 0);
    rows.count = array.shape[0];
    fit(source, array, format.input, "input");
    const bool bytes = format.vocabulary == 0 && std::holds_alternative<std::vector<uint8_t>>(array.values);
    std::optional<PixelEncoding>& scale = data_.encoding.pixels;
    if (first_ && format.vocabulary == 0) scale = scale_for(source.place, array, options_);
    if (scale && bytes != scale->bytes)
      reject(source.place, "only some parts of the set are uint8, so their scales would differ");

    const Shape shape = format.input.rank() > 1 ? format.input : sample_shape(array);
    const bool is_image = format.vocabulary == 0 && (shape.rank() == 2 || shape.rank() == 3);
    const bool one_class = format.classes > 0 && format.labels.rank() == 0;
    if (bytes && scale->divisor == 255 && is_image && (one_class || !format.has_target) &&
        format.other_inputs.empty()) {
      rows.image = shape.rank() == 3 ? shape : Shape{1, shape[0], shape[1]};
      rows.pixels = std::get<std::vector<uint8_t>>(std::move(array.values));
    } else if (!options_.augmentation.empty() ||
               (!options_.normalization.empty() && !(options_.imported && is_image))) {
      reject(source.place,
             "the workload normalises or augments images, which takes uint8 images in classes; save them so, "
             "or take that out of the workload");
    } else if (format.vocabulary > 0) {
      rows.tokens = whole_numbers_of(source.place, array, format.vocabulary, "a token id");
    } else {
      if (first_ && !options_.normalization.empty()) settle_normalization(source, *scale);
      rows.inputs = scaled_as_input(source, std::move(array), scale->divisor);
      if (format.input_is_probability)
        require_probabilities(source.place, "it", rows.inputs, "give --pixel-scale to divide it");
    }
  }

  /// A timm model brings its normalisation along, whatever the user's arrays hold.
  void settle_normalization(const ArraySource& source, const PixelEncoding& scale) const {
    bool& came_normalized = data_.encoding.came_normalized;
    if (options_.encoding && options_.encoding->pixels) {
      came_normalized = options_.encoding->came_normalized && !scale.bytes;
    } else if (scale.least < -std::max(overshoot, scale.most / 10)) {
      came_normalized = true;
    } else if (scale.least < 0 || scale.most > 1) {
      reject(
          source.place,
          "ambiguous, since the workload normalises pixels from 0 to 1, and these are from {:.4g} to "
          "{:.4g}; clip them, give --pixel-scale to divide them, or take \"normalize\" out of the workload",
          scale.least, scale.most);
    }
    if (came_normalized) data_.notices.push_back(source.place + " is taken to be normalised already");
  }

  void require_settled_scale(const ArraySource& source, std::span<const float> values) const {
    const auto [least, most] = std::ranges::minmax(values);
    const bool are_pixels = least >= -overshoot && most <= 1 + overshoot;
    const bool came_normalized = data_.encoding.came_normalized;
    const bool saved = options_.encoding && options_.encoding->pixels;
    const double usual_most = (saved ? options_.encoding->pixels : data_.encoding.pixels)->most;
    if (came_normalized ? !are_pixels && most <= 4 * std::max(usual_most, 1.0) : are_pixels) return;
    reject(source.place,
           "its values are from {:.4g} to {:.4g}, but those of training were {}; save all alike", least, most,
           came_normalized ? "normalised already" : "pixels from 0 to 1");
  }

  std::vector<float> scaled_as_input(const ArraySource& source, NumberArray array, double divisor) const {
    std::vector<float> values = floats_of(source.place, std::move(array), divisor);
    if (options_.normalization.empty()) return values;
    require_settled_scale(source, values);
    if (!data_.encoding.came_normalized)
      normalize_images(source.place, values, data_.format.input, options_.normalization);
    return values;
  }

  OtherRows read_other(const ArraySource& source, const InputFormat& format, int64_t count) const {
    NumberArray array = read_rows(source, count);
    Shape shape = format.shape;
    fit(source, array, shape, in_quotes(format.name));
    if (format.vocabulary > 0)
      return {.ids = whole_numbers_of(source.place, array, format.vocabulary, "each value")};
    const bool bytes = std::holds_alternative<std::vector<uint8_t>>(array.values);
    const bool flags = bytes && range_of(array).second <= 1;
    // Such as the second image of a pair.
    const std::optional<PixelEncoding>& first = data_.encoding.pixels;
    if (!flags && first && first->bytes == bytes && shape == data_.format.input)
      return {.numbers = scaled_as_input(source, std::move(array), first->divisor)};
    if (bytes && !flags)
      reject(source.place,
             "ambiguous, since its bytes may be pixels or counts; save it as float32, as the model takes it");
    return {.numbers = floats_of(source.place, std::move(array), 1)};
  }

  void read_targets(const ArraySource& source, Rows& rows) {
    NumberArray array = read_rows(source, rows.count);
    const SampleFormat& format = options_.format;
    if (format.labels.rank() > 0) {
      if (without_ones(sample_shape(array)) != without_ones(format.labels)) {
        reject(source.place, "its samples are {}, but the model's labels are {}", sample_shape(array).text(),
               format.labels.text());
      }
      rows.label_maps =
          whole_numbers_of(source.place, array, format.classes, "a class", format.ignored_label);
    } else if (format.classes > 0) {
      rows.labels = labels_of(source.place, array, options_);
      classes_.admit(source.place, rows.labels);
    } else {
      fit(source, array, data_.format.target, "output");
      if (first_) data_.encoding.target_divisor = target_divisor(source, array);
      rows.targets = floats_of(source.place, std::move(array), data_.encoding.target_divisor.value_or(1));
      if (format.target_is_probability) {
        require_probabilities(
            source.place, "it", rows.targets,
            "save classes as 0 and 1, or give --target-scale to divide it, such as 255 for pixels");
      }
    }
  }

  double target_divisor(const ArraySource& source, const NumberArray& array) const {
    if (options_.target_scale) return *options_.target_scale;
    if (options_.encoding && options_.encoding->target_divisor) {
      const double saved = *options_.encoding->target_divisor, most = range_of(array).second;
      if (!data_.format.target_is_probability || saved <= 1 || most <= 0 || most > 1) return saved;
      reject(source.place,
             "ambiguous, since it is from 0 to 1 already, but the weights' targets were divided by {0}; give "
             "--target-scale 1 or {0}",
             saved);
    }
    const bool bytes = std::holds_alternative<std::vector<uint8_t>>(array.values);
    const int64_t width = sample_shape(array).count();
    if (options_.imported && bytes && width > 1 && width == data_.format.input.count() &&
        range_of(array).second > 1) {
      reject(
          source.place,
          "ambiguous, since its bytes have the input's shape, and may be pixels; give --target-scale 255 to "
          "divide them by that, or 1 to take them as they are");
    }
    const bool was_divided =
        options_.encoding && options_.encoding->version == 1 && array.shape.rank() > 2 && bytes;
    if (!was_divided) return 1;
    data_.notices.push_back(source.place +
                            " is divided by 255, as it was by the earlier Plumb that saved the weights; give "
                            "--target-scale 1 to take it as it is");
    return 255;
  }

  const DataOptions& options_;
  Data& data_;
  NumberedClasses classes_;
  bool first_ = true;
};

std::shared_ptr<const Dataset> make_set(Rows rows, const DataOptions& options, Fingerprint& fingerprint) {
  if (!rows.pixels.empty()) {
    fingerprint.add(rows.pixels);
    fingerprint.add(rows.labels);
    return make_image_set({rows.image, std::move(rows.pixels), std::move(rows.labels)}, options);
  }
  const auto tensor_of = [&](const Shape& shape, const auto& values) {
    fingerprint.add(values);
    return values.empty() ? Tensor() : Tensor::from(shape, values);
  };
  const SampleFormat& format = options.format;
  const Shape input = format.input_type(rows.count).shape, target = format.target_type(rows.count).shape;
  Batch all;
  all.input = format.vocabulary > 0 ? tensor_of(input, rows.tokens) : tensor_of(input, rows.inputs);
  all.target = format.classes > 0
                   ? tensor_of(target, format.labels.rank() > 0 ? rows.label_maps : rows.labels)
                   : tensor_of(target, rows.targets);
  all.lengths = tensor_of({rows.count}, rows.lengths);
  for (size_t other = 0; other < rows.others.size(); ++other) {
    const Shape shape = format.other_inputs[other].type(rows.count).shape;
    const auto& [ids, numbers] = rows.others[other];
    all.other_inputs.push_back(ids.empty() ? tensor_of(shape, numbers) : tensor_of(shape, ids));
  }
  return rows_of_batch(std::move(all));
}

void require_inputs(const PartSources& part, const DataOptions& options) {
  const SampleFormat& format = options.format;
  std::vector<std::string> missing, present;
  if (!part.input) missing.push_back(format.input_name);
  for (const auto* source : {&part.input, &part.target, &part.lengths}) {
    if (*source) present.push_back((*source)->place);
  }
  for (size_t other = 0; other < format.other_inputs.size(); ++other) {
    const std::optional<ArraySource>& source = part.others.at(other);
    source ? present.push_back(source->place) : missing.push_back(format.other_inputs[other].name);
  }
  if (missing.empty()) return;
  if (!options.imported) reject(present[0], "it has no inputs to go with it, such as x or x_train");
  reject(present[0], "its part lacks {}; the model takes {}", in_quotes(missing), input_names(format));
}

void keep_what_trains(const fs::path& path, Parts<PartSources>& sources, const SampleFormat& format,
                      std::vector<std::string>& notices) {
  if (!format.has_target && !sources.train) reject(path, "it has no training part");
  if (!format.has_target) return;
  for (const Part part : {Part::validation, Part::test}) {
    if (!sources[part] || sources[part]->target || !sources[part]->input) continue;
    notices.push_back(sources[part]->input->place + " is skipped, since it has no targets");
    sources[part].reset();
  }
}

}  // namespace

Data load_arrays(const fs::path& path, const DataOptions& options) {
  if (options.pixel_scale && options.format.vocabulary > 0)
    reject(path, "the workload takes token ids, so leave out --pixel-scale");
  Data data{.format = options.format};
  Parts<PartSources> sources = find_arrays(path, options, data.notices);
  if (options.test_only) {
    if (!sources.test && !sources.validation && sources.train->target)
      data.notices.push_back(
          path.string() + " has no test part, so all its samples are scored, even any that were trained on");
    sources.keep_test_only(path, data.notices);
  } else {
    keep_what_trains(path, sources, options.format, data.notices);
  }

  PartReader reader(options, data);
  Parts<Rows> parts;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (!sources[part]) continue;
    require_inputs(*sources[part], options);
    parts[part] = reader.read(*sources[part]);
    // Lets go of the file's bytes.
    sources[part].reset();
  }
  for (const int64_t row : hold_out(path, parts, options, data.notices))
    data.test_names.push_back(std::to_string(row));
  DataOptions adapted = options;
  adapted.format = data.format;
  const auto make = [&](Rows rows, Fingerprint& fingerprint) {
    return make_set(std::move(rows), adapted, fingerprint);
  };
  make_sets(std::move(parts), make, data);
  return data;
}

}  // namespace plumb
