#include <algorithm>
#include <cmath>

#include "arrays/array.h"
#include "images/image_set.h"
#include "numbered_classes.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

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

/// All are from 0 to below `limit`.
std::vector<int64_t> whole_numbers_of(const std::string& place, const NumberArray& array, int64_t limit,
                                      std::string_view what) {
  const auto convert = [&](const auto& values) {
    std::vector<int64_t> numbers(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto value = static_cast<double>(values[i]);
      if (!(value >= 0 && value < static_cast<double>(limit) && value == std::floor(value))) {
        reject(place, "sample {} holds {}, but {} must be a whole number from 0 to {}",
               i / sample_shape(array).count(), values[i], what, limit - 1);
      }
      numbers[i] = static_cast<int64_t>(value);
    }
    return numbers;
  };
  return std::visit(convert, array.values);
}

std::vector<int64_t> labels_of(const std::string& place, const NumberArray& array) {
  const int64_t width = sample_shape(array).count();
  if (width == 1) return whole_numbers_of(place, array, NumberedClasses::max_count, "a class");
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

/// One part, as its batches will have it. Of the first three one is filled, and of the next two one at most.
struct Rows {
  std::vector<uint8_t> pixels{};
  std::vector<int64_t> tokens{};
  std::vector<float> inputs{};
  std::vector<int64_t> labels{};
  std::vector<float> targets{};
  std::vector<int64_t> lengths{};
  int64_t count = 0;
  /// Of the pixels: [channels, height, width].
  Shape image{};

  int64_t size() const { return count; }
  Rows select(std::span<const int64_t> rows) const {
    const auto of = [&](const auto& table) { return select_rows(table, rows, std::ssize(table) / count); };
    return {of(pixels),  of(tokens),  of(inputs),       of(labels),
            of(targets), of(lengths), std::ssize(rows), image};
  }
};

/// Reads each part for one format, which the first may change.
class PartReader {
 public:
  PartReader(const DataOptions& options, Data& data) : options_(options), data_(data), classes_(options) {}

  Rows read(const PartSources& sources) {
    if (!sources.input) {
      reject((sources.target ? sources.target : sources.lengths)->place,
             "it has no inputs to go with it, such as x or x_train");
    }
    Rows rows;
    read_inputs(*sources.input, rows);
    if (sources.target) read_targets(*sources.target, rows);
    if (sources.lengths) {
      const NumberArray lengths = read_rows(*sources.lengths, rows.count);
      if (sample_shape(lengths).count() != 1)
        reject(sources.lengths->place, "it is {}, but a sample has one length", lengths.shape.text());
      rows.lengths = whole_numbers_of(sources.lengths->place, lengths, data_.format.input[0] + 1, "a length");
    }
    if (data_.format.classes > 0) classes_.describe(data_);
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
    if (bytes && scale->divisor == 255 && format.classes > 0 && (shape.rank() == 2 || shape.rank() == 3)) {
      rows.image = shape.rank() == 3 ? shape : Shape{1, shape[0], shape[1]};
      rows.pixels = std::get<std::vector<uint8_t>>(std::move(array.values));
    } else if (!options_.normalization.empty() || !options_.augmentation.empty()) {
      reject(source.place,
             "the workload normalises or augments images, which takes uint8 images in classes; save them so, "
             "or take that out of the workload");
    } else if (format.vocabulary > 0) {
      rows.tokens = whole_numbers_of(source.place, array, format.vocabulary, "a token id");
    } else {
      rows.inputs = floats_of(source.place, std::move(array), scale->divisor);
    }
  }

  void read_targets(const ArraySource& source, Rows& rows) {
    NumberArray array = read_rows(source, rows.count);
    if (data_.format.classes > 0) {
      rows.labels = labels_of(source.place, array);
      classes_.admit(source.place, rows.labels);
    } else {
      fit(source, array, data_.format.target, "output");
      if (first_) data_.encoding.target_divisor = target_divisor(source, array);
      rows.targets = floats_of(source.place, std::move(array), data_.encoding.target_divisor.value_or(1));
    }
  }

  double target_divisor(const ArraySource& source, const NumberArray& array) const {
    if (options_.target_scale || !options_.encoding) return options_.target_scale.value_or(1);
    if (options_.encoding->target_divisor) return *options_.encoding->target_divisor;
    const bool was_divided = options_.encoding->version == 1 && array.shape.rank() > 2 &&
                             std::holds_alternative<std::vector<uint8_t>>(array.values);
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
  const Tensor inputs = format.vocabulary > 0 ? tensor_of(input, rows.tokens) : tensor_of(input, rows.inputs);
  const Tensor targets =
      format.classes > 0 ? tensor_of(target, rows.labels) : tensor_of(target, rows.targets);
  return tensor_dataset(inputs, targets, tensor_of({rows.count}, rows.lengths));
}

void keep_what_trains(const fs::path& path, Parts<PartSources>& sources, std::vector<std::string>& notices) {
  if (!sources.train || !sources.train->target) {
    reject(path,
           "training needs inputs and targets, such as x_train and y_train: in one .npz or safetensors file, "
           "or as .npy files in the folder that is given");
  }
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
  Parts<PartSources> sources = find_arrays(path, options.memory, data.notices);
  if (options.test_only) {
    if (!sources.test && !sources.validation && sources.train->target)
      data.notices.push_back(
          path.string() + " has no test part, so all its samples are scored, even any that were trained on");
    sources.keep_test_only(path, data.notices);
  } else {
    keep_what_trains(path, sources, data.notices);
  }

  PartReader reader(options, data);
  Parts<Rows> parts;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (sources[part]) parts[part] = reader.read(*sources[part]);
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
