#include "cohorts.h"

#include <algorithm>
#include <map>

#include "plumb/core/untraced.h"

namespace plumb {
namespace {

Cohort cohort_of(const std::vector<Cohort::Member>& members, const Cohort& old, const Tensor& steps) {
  Cohort part{.group = old.group, .lr_scale = old.lr_scale, .update = old.update};
  for (const Cohort::Member& member : members) part.add(member.index, {member.count});
  part.make_slots(old.is_pending.dtype());
  for (size_t slot = 0; slot < part.slots.size(); ++slot) {
    for (size_t i = 0; part.slots[slot].defined() && i < members.size(); ++i)
      copy_moments(old.slots[slot], members[i].offset, part.slots[slot], part.members[i]);
  }
  part.steps = (old.steps.defined() ? old.steps : steps).clone();
  part.is_pending.copy_from(old.is_pending);
  return part;
}

/// A step is traced again when the type of its state has changed. The old plan keeps it, so it is made small.
void retire(const Tensor& state) {
  if (!state.defined()) return;
  state.copy_from(Tensor::zeros(state.shape(), state.dtype()));
  state.store_as(DType::uint8);
}

}  // namespace

void Cohort::add(size_t index, const Shape& shape) {
  members.push_back({index, slot_size, shape.count()});
  slot_size += ops::Update::slot_size(shape);
}

void Cohort::make_slots(DType dtype) {
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    if (update.uses_slot(slot)) slots[slot] = Tensor::zeros({slot_size}, dtype);
  }
  is_pending = Tensor::zeros({}, dtype);
}

void Cohorts::separate(const std::vector<int64_t>& labels, const Tensor& steps) {
  const auto label_of = [&](const Cohort::Member& member) { return labels[member.index]; };
  const auto is_mixed = [&](const Cohort& cohort) {
    return std::ranges::adjacent_find(cohort.members, std::not_equal_to(), label_of) != cohort.members.end();
  };
  if (count_their_own_steps() && std::ranges::none_of(list_, is_mixed)) return;
  untraced([&] {
    std::vector<Cohort> parts;
    for (const Cohort& old : list_) {
      std::map<int64_t, std::vector<Cohort::Member>> by_label;
      for (const Cohort::Member& member : old.members) by_label[label_of(member)].push_back(member);
      for (const auto& [label, members] : by_label) parts.push_back(cohort_of(members, old, steps));
    }
    std::ranges::sort(parts, {}, [](const Cohort& part) { return part.members[0].index; });
    replace(std::move(parts));
  });
}

void Cohorts::rejoin() {
  std::map<size_t, std::pair<const Cohort*, Cohort::Member>> by_index;
  for (const Cohort& old : list_) {
    for (const Cohort::Member& member : old.members) by_index[member.index] = {&old, member};
  }
  std::vector<Cohort> groups;
  for (const auto& [index, place] : by_index) {
    const auto& [old, member] = place;
    if (old->group == std::ssize(groups))
      groups.push_back({.group = old->group, .lr_scale = old->lr_scale, .update = old->update});
    groups.back().add(index, {member.count});
  }
  for (Cohort& group : groups) {
    group.make_slots(list_[0].is_pending.dtype());
    for (const Cohort::Member& member : group.members) {
      const auto& [old, old_member] = by_index.at(member.index);
      for (size_t slot = 0; slot < group.slots.size(); ++slot) {
        if (group.slots[slot].defined())
          copy_moments(old->slots[slot], old_member.offset, group.slots[slot], member);
      }
      if (old->is_pending.item() != 0) group.is_pending.copy_from(old->is_pending);
    }
  }
  replace(std::move(groups));
}

void Cohorts::replace(std::vector<Cohort> cohorts) {
  list_.swap(cohorts);
  for (const Cohort& old : cohorts) {
    for (const Tensor& state : {old.slots[0], old.slots[1], old.slots[2], old.steps, old.is_pending})
      retire(state);
  }
}

void Cohorts::separate_idle(const Tensors& gradients, const Tensor& steps) {
  if (std::ranges::all_of(gradients, &Tensor::defined)) return;
  std::vector<int64_t> labels(gradients.size());
  std::ranges::transform(gradients, labels.begin(), &Tensor::defined);
  separate(labels, steps);
}

void copy_moments(const Tensor& from, int64_t from_offset, const Tensor& to, const Cohort::Member& member) {
  const size_t size = size_of(to.dtype());
  const auto address = [&](const Tensor& slot, int64_t offset) {
    return static_cast<std::byte*>(slot.storage()->data()) + offset * size;
  };
  from.storage()->memory().copy(address(to, member.offset), address(from, from_offset), member.count * size);
}

}  // namespace plumb
