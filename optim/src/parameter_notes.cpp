#include "parameter_notes.h"

#include <algorithm>

namespace plumb {
namespace {

/// FNV-1a, of the middle values only: a loop that restores by writing may call state() for every tensor.
int64_t fingerprint_of(const Tensor& parameter) {
  const int64_t total = parameter.shape().count(), count = std::min<int64_t>(total, 1024);
  const size_t size = size_of(parameter.dtype());
  std::vector<uint8_t> bytes(count * size);
  const Storage& storage = *parameter.storage();
  if (count > 0) {
    storage.memory().copy(bytes.data(), static_cast<uint8_t*>(storage.data()) + (total - count) / 2 * size,
                          bytes.size());
  }
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

}  // namespace

ParameterNotes::ParameterNotes(Tensors parameters)
    : parameters_(std::move(parameters)),
      tensor_(
          Tensor::zeros({std::ssize(parameters_), sizeof(ParameterNote) / sizeof(int64_t)}, DType::int64)),
      last_seen_(parameters_.size()) {}

std::vector<ParameterNote> ParameterNotes::read() const {
  std::vector<ParameterNote> notes(parameters_.size());
  tensor_.to_bytes(std::as_writable_bytes(std::span(notes)));
  return notes;
}

void ParameterNotes::write(const std::vector<ParameterNote>& notes) {
  tensor_.copy_from(Tensor::from_bytes(tensor_.type(), std::as_bytes(std::span(notes))));
  last_seen_ = notes;
}

void ParameterNotes::write_for_saving(std::vector<ParameterNote> notes) {
  const bool keeps_restored = is_misordered();
  for (size_t i = 0; i < notes.size(); ++i) {
    notes[i].fingerprint = keeps_restored ? restored_[i].fingerprint : fingerprint_of(parameters_[i]);
    notes[i].count = keeps_restored ? restored_[i].count : parameters_[i].shape().count();
  }
  write(notes);
}

bool ParameterNotes::notice_restored() {
  const std::vector<ParameterNote> notes = read();
  if (notes == last_seen_) return false;
  restored_ = last_seen_ = notes;
  return true;
}

bool ParameterNotes::is_misordered() const {
  std::vector<int64_t> saved, present;
  for (size_t i = 0; i < restored_.size(); ++i) {
    if (restored_[i].count != 0 && restored_[i].count != parameters_[i].shape().count()) return true;
    saved.push_back(restored_[i].fingerprint);
    present.push_back(fingerprint_of(parameters_[i]));
  }
  return saved != present && std::ranges::is_permutation(saved, present);
}

}  // namespace plumb
