#include "probabilities.h"

#include "text/strings.h"

namespace plumb {
namespace {

class BinaryTargets final : public Dataset {
 public:
  BinaryTargets(std::shared_ptr<const Dataset> labelled, SampleFormat format)
      : labelled_(std::move(labelled)), format_(std::move(format)) {}

  int64_t size() const override { return labelled_->size(); }

  Batch make_batch(int64_t rows) const override {
    Batch batch = labelled_->make_batch(rows);
    if (batch.target.defined()) batch.target = Tensor::empty(format_.target_type(rows));
    return batch;
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override {
    if (!batch.target.defined()) return labelled_->gather(indices, keys, batch);
    Batch with_labels = batch;
    with_labels.target = Tensor::empty({{std::ssize(indices)}, DType::int64});
    labelled_->gather(indices, keys, with_labels);
    const std::span<const int64_t> labels = with_labels.target.data<int64_t>();
    void* const targets = batch.target.storage()->data();
    if (format_.classes > 0) {
      std::ranges::copy(labels, static_cast<int64_t*>(targets));
    } else {
      std::ranges::copy(labels, static_cast<float*>(targets));
    }
  }

  void prefetch(std::span<const int64_t> indices) const override { labelled_->prefetch(indices); }
  void prepare(std::span<const int64_t> indices, std::span<const uint64_t> keys) const override {
    labelled_->prepare(indices, keys);
  }

 private:
  std::shared_ptr<const Dataset> labelled_;
  SampleFormat format_;
};

}  // namespace

void require_two_classes(const std::filesystem::path& path, const std::vector<std::string>& classes) {
  if (classes.size() <= 2) return;
  reject(
      path,
      "it has {} classes ({}), but the model's binary cross-entropy tells only two apart; give the model an "
      "output for each and cross_entropy, and import it again",
      classes.size(), in_quotes(classes));
}

DataOptions as_two_classes(DataOptions options) {
  options.format.classes = 2;
  options.format.labels = options.format.target = Shape();
  return options;
}

void feed_two_classes(const std::filesystem::path& path, const SampleFormat& format, Data& data) {
  require_two_classes(path, data.encoding.classes);
  data.format.classes = format.classes;
  data.format.labels = format.labels;
  data.format.target = format.target;
  for (std::shared_ptr<const Dataset>* part : {&data.train, &data.validation, &data.test}) {
    if (*part) *part = std::make_shared<BinaryTargets>(*part, data.format);
  }
}

}  // namespace plumb
