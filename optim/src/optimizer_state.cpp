#include <algorithm>
#include <fmt/core.h>
#include <set>

#include "cohorts.h"
#include "parameter_notes.h"
#include "plumb/core/functions.h"
#include "plumb/core/untraced.h"
#include "plumb/optim/optimizer.h"

// Saving and restoring an optimiser. docs/runs.md gives the format. Its first version has no "rule", no
// places and no gradients: each group's slots follow the order of its parameters. A state with no
// names adds to that version, and is the optimiser's own tensors, so that it can be restored by writing.

namespace plumb {
namespace {

std::string slot_name(int64_t group, size_t slot) { return fmt::format("group{}.slot{}", group, slot); }

void add_slots(TensorMap& state, const Cohorts& cohorts) {
  int64_t group = 0;
  for (const Cohort& cohort : cohorts.list()) {
    for (size_t slot = 0; slot < cohort.slots.size(); ++slot) {
      if (cohort.slots[slot].defined()) state[slot_name(group, slot)] = cohort.slots[slot];
    }
    ++group;
  }
}

void require_same_scaling(std::optional<bool> own, std::optional<bool> saved) {
  if (own && own != saved)
    throw InputError(
        "the saved gradients were accumulated in another precision; one of the two is mixed-fp16");
}

/// A tied parameter goes by the first of its names.
std::vector<std::string> names_of(const Tensors& parameters, const TensorMap& names) {
  std::map<const Storage*, std::string> by_storage;
  for (const auto& [name, tensor] : names) by_storage.emplace(tensor.storage().get(), name);
  std::vector<std::string> found;
  int unnamed = 0;
  for (const Tensor& parameter : parameters) {
    const auto named = by_storage.find(parameter.storage().get());
    found.push_back(named != by_storage.end() ? named->second : fmt::format("#{}", unnamed++));
  }
  return found;
}

/// Hands out a saved state's tensors, checked, and notes which were asked for.
class SavedState {
 public:
  explicit SavedState(const TensorMap& tensors) : tensors_(tensors) {}

  bool has(const std::string& name) const { return tensors_.contains(name); }

  const Tensor& get(const std::string& name, const TensorType& type) {
    const Tensor& tensor = find(name);
    if (tensor.type() == type) return tensor;
    throw InputError(fmt::format("the optimiser's saved \"{}\" is {}, but must be {}", name,
                                 tensor.type().text(), type.text()));
  }

  /// One that has at least these values.
  const Tensor& slot(const std::string& name, DType dtype, int64_t offset, int64_t count) {
    const int64_t size = find(name).shape().count();
    if (offset < 0 || offset > size - count)
      throw InputError(fmt::format("the optimiser's saved \"{}\" does not fit its parameters", name));
    return get(name, {{size}, dtype});
  }

  void require_all_read() const {
    for (const auto& [name, tensor] : tensors_) {
      if (!read_.contains(name))
        throw InputError(fmt::format("the saved \"{}\" is no part of this optimiser", name));
    }
  }

 private:
  const Tensor& find(const std::string& name) {
    if (!has(name)) throw InputError(fmt::format("the optimiser's saved state has no \"{}\"", name));
    read_.insert(name);
    return tensors_.at(name);
  }

  const TensorMap& tensors_;
  std::set<std::string> read_;
};

/// What was saved for one parameter.
struct SavedParameter {
  int64_t group, offset, count, steps;
  std::array<Tensor, 3> slots{};
  Tensor gradient{};
};

SavedParameter place_of(const std::string& name, int64_t count, SavedState& saved) {
  const auto place = saved.get("place." + name, {{4}, DType::int64}).to_vector<int64_t>();
  if (place[2] != count || place[3] < 0)
    throw InputError(fmt::format("the optimiser's saved \"{}\" is not of {} values", name, count));
  return {place[0], place[1], place[2], place[3]};
}

/// By parameter.
std::vector<SavedParameter> places_by_order(const Cohorts& cohorts, size_t parameters, int64_t steps,
                                            SavedState& saved) {
  std::vector<SavedParameter> places(parameters);
  for (const Cohort& cohort : cohorts.list()) {
    for (const Cohort::Member& member : cohort.members)
      places[member.index] = {cohort.group, 0, member.count, steps};
  }
  std::map<int64_t, int64_t> sizes;
  for (SavedParameter& place : places) {
    place.offset = sizes[place.group];
    sizes[place.group] += ops::Update::slot_size({place.count});
  }
  for (const Cohort& cohort : cohorts.list()) {
    for (size_t slot = 0; slot < cohort.slots.size(); ++slot) {
      if (cohort.slots[slot].defined())
        saved.get(slot_name(cohort.group, slot), {{sizes[cohort.group]}, cohort.slots[slot].dtype()});
    }
  }
  return places;
}

/// Parameters can share a cohort only if they agree in their steps, and in having a gradient.
void separate_as_saved(Cohorts& cohorts, const std::vector<SavedParameter>& places, const Tensor& steps) {
  std::map<std::pair<int64_t, bool>, int64_t> kinds;
  std::vector<int64_t> labels;
  labels.reserve(places.size());
  for (const SavedParameter& place : places)
    labels.push_back(
        kinds.try_emplace({place.steps, place.gradient.defined()}, std::ssize(kinds)).first->second);
  if (kinds.size() > 1 || places[0].steps != static_cast<int64_t>(steps.item()))
    cohorts.separate(labels, steps);
}

void restore_counts(const Cohort& cohort, int64_t steps, bool is_pending) {
  if (cohort.steps.defined()) cohort.steps.copy_from(Tensor::from<int64_t>({}, {steps}));
  cohort.is_pending.copy_from(Tensor::full({}, is_pending ? 1 : 0, cohort.is_pending.dtype()));
}

void restore(const Cohort& cohort, const std::vector<SavedParameter>& places) {
  for (size_t slot = 0; slot < cohort.slots.size(); ++slot) {
    const Tensor& own = cohort.slots[slot];
    if (!own.defined()) continue;
    const Tensor values = Tensor::zeros(own.shape(), own.dtype());
    for (const Cohort::Member& member : cohort.members)
      copy_moments(places[member.index].slots[slot], places[member.index].offset, values, member);
    own.copy_from(values);
  }
  const SavedParameter& first = places[cohort.members[0].index];
  restore_counts(cohort, first.steps, first.gradient.defined());
}

/// What rejoin() would lose.
void note_idle(std::vector<ParameterNote>& notes, const Cohorts& cohorts, int64_t steps, bool has_gradients) {
  for (const Cohort& cohort : cohorts.list()) {
    const int64_t missed = steps - static_cast<int64_t>(cohort.steps.item());
    const bool lacks_gradient = has_gradients && cohort.is_pending.item() == 0;
    for (const Cohort::Member& member : cohort.members) {
      notes[member.index].missed_steps = missed;
      notes[member.index].lacks_gradient = lacks_gradient ? 1 : 0;
    }
  }
}

/// The reverse.
void separate_as_noted(Cohorts& cohorts, const std::vector<ParameterNote>& notes, const Tensor& steps) {
  const auto taken = static_cast<int64_t>(steps.item());
  const auto own_steps = [&](const ParameterNote& note) {
    return taken - std::max<int64_t>(0, std::min(note.missed_steps, taken));
  };
  std::vector<int64_t> labels;
  labels.reserve(notes.size());
  for (const ParameterNote& note : notes)
    labels.push_back(note.lacks_gradient != 0 ? ~own_steps(note) : own_steps(note));
  cohorts.separate(labels, steps);
  for (const Cohort& cohort : cohorts.list()) {
    const ParameterNote& note = notes[cohort.members[0].index];
    restore_counts(cohort, own_steps(note), note.lacks_gradient == 0 && cohort.is_pending.item() != 0);
  }
}

}  // namespace

TensorMap Optimizer::scalars() const {
  return {{"steps", steps_},
          {"base_rate", base_rate_},
          {"loss_scale", loss_scale_},
          {"clean_steps", clean_steps_},
          {"skips", skips_}};
}

bool Optimizer::has_gradients() const {
  return std::ranges::any_of(cohorts_->list(),
                             [](const Cohort& cohort) { return cohort.is_pending.item() != 0; });
}

void Optimizer::follow_notes() const {
  untraced([&] {
    notes_->notice_restored();
    std::vector<ParameterNote> notes = notes_->read();
    if (notes[0].scaling != ParameterNote::unknown && has_gradients()) {
      const bool scaled = notes[0].scaling == ParameterNote::scaled;
      require_same_scaling(accumulated_->scaled, scaled);
      accumulated_->scaled = scaled;
    }
    if (std::ranges::any_of(notes, &ParameterNote::is_idle)) separate_as_noted(*cohorts_, notes, steps_);
    for (ParameterNote& note : notes) note = {.fingerprint = note.fingerprint, .count = note.count};
    notes_->write(notes);
  });
}

void Optimizer::require_saved_order() const {
  if (!notes_->is_misordered()) return;
  const bool has_moments = std::ranges::any_of(cohorts_->list()[0].slots, &Tensor::defined);
  if (!(has_moments && steps_taken() > 0) && !has_gradients()) return;
  throw InputError(
      "the optimiser's state was saved with its parameters in another order; list them as they were, or save "
      "state(names) and restore with load_state(saved, names)");
}

void Optimizer::finish_restoring() const {
  follow_notes();
  untraced([&] { require_saved_order(); });
  notes_->forget_restored();
}

TensorMap Optimizer::state() const {
  TensorMap state = scalars();
  // A step that is being traced can only use the tensors, and must not have them replaced.
  if (constant(base_rate_.type(), 0).is_traced()) {
    add_slots(state, *cohorts_);
    return state;
  }
  const bool is_restored = notes_->notice_restored();
  std::vector<ParameterNote> notes = notes_->read();
  if (cohorts_->count_their_own_steps()) {
    note_idle(notes, *cohorts_, steps_taken(), has_gradients());
    cohorts_->rejoin();
  } else if (is_restored &&
             (notes_->is_misordered() || std::ranges::any_of(notes, &ParameterNote::is_idle))) {
    // A step that is already compiled would not look at the notes.
    cohorts_->rejoin();
  }
  for (ParameterNote& note : notes) {
    if (note.scaling == ParameterNote::unknown && accumulated_->scaled)
      note.scaling = *accumulated_->scaled ? ParameterNote::scaled : ParameterNote::unscaled;
  }
  notes_->write_for_saving(std::move(notes));

  state["parameters"] = notes_->tensor();
  state["rule"] = Tensor::from<int64_t>({}, {cohorts_->rule()});
  add_slots(state, *cohorts_);
  for (const Cohort& group : cohorts_->list())
    state[fmt::format("group{}.pending", group.group)] = group.is_pending;
  for (size_t i = 0; i < parameters_.size(); ++i) state[fmt::format("gradient.#{}", i)] = sums()[i];
  return state;
}

TensorMap Optimizer::state(const TensorMap& names) const {
  follow_notes();
  require_saved_order();
  const std::vector<std::string> called = names_of(parameters_, names);
  TensorMap state = scalars();
  state["rule"] = Tensor::from<int64_t>({}, {cohorts_->rule()});
  add_slots(state, *cohorts_);
  int64_t group = 0;
  for (const Cohort& cohort : cohorts_->list()) {
    const auto steps = static_cast<int64_t>((cohort.steps.defined() ? cohort.steps : steps_).item());
    const bool is_pending = cohort.is_pending.item() != 0;
    for (const auto& [index, offset, count] : cohort.members) {
      state["place." + called[index]] = Tensor::from<int64_t>({4}, {group, offset, count, steps});
      if (is_pending) state["gradient." + called[index]] = sums()[index];
    }
    if (is_pending) state["scaled"] = Tensor::from<int64_t>({}, {accumulated_->scaled == true ? 1 : 0});
    ++group;
  }
  return state;
}

void Optimizer::load_state(const TensorMap& saved, const TensorMap& names, const CallSite& /*site*/) const {
  SavedState state(saved);
  for (const auto& [name, own] : scalars()) state.get(name, own.type());
  if (state.has("rule") && state.get("rule", steps_.type()).to_vector<int64_t>()[0] != cohorts_->rule())
    throw InputError("the saved state is that of another kind of optimiser");
  if (state.has("parameters")) {
    const TensorMap all = this->state();
    for (const auto& [name, own] : all) state.get(name, own.type());
    state.require_all_read();
    for (const auto& [name, own] : all) own.copy_from(saved.at(name));
    // The weights may be loaded after this, so the order is checked when the steps are traced again.
    if (notes_->notice_restored()) cohorts_->rejoin();
    return;
  }

  const std::vector<std::string> called = names_of(parameters_, names);
  std::vector<SavedParameter> places;
  if (state.has("rule")) {
    for (size_t i = 0; i < parameters_.size(); ++i)
      places.push_back(place_of(called[i], parameters_[i].shape().count(), state));
  } else {
    places = places_by_order(*cohorts_, parameters_.size(), saved.at("steps").to_vector<int64_t>()[0], state);
  }

  const DType dtype = base_rate_.dtype();
  std::optional<bool> scaled = accumulated_->scaled;
  for (size_t i = 0; i < places.size(); ++i) {
    SavedParameter& place = places[i];
    for (size_t slot = 0; slot < place.slots.size(); ++slot) {
      if (cohorts_->list()[0].slots[slot].defined())
        place.slots[slot] = state.slot(slot_name(place.group, slot), dtype, place.offset, place.count);
    }
    if (!state.has("gradient." + called[i])) continue;
    place.gradient = state.get("gradient." + called[i], {parameters_[i].shape(), dtype});
    scaled = state.get("scaled", steps_.type()).item() != 0;
  }
  require_same_scaling(accumulated_->scaled, scaled);
  state.require_all_read();

  notes_->write(std::vector<ParameterNote>(parameters_.size()));
  notes_->forget_restored();
  for (const auto& [name, own] : scalars()) own.copy_from(saved.at(name));
  separate_as_saved(*cohorts_, places, steps_);
  for (const Cohort& cohort : cohorts_->list()) restore(cohort, places);
  accumulated_->scaled = scaled;
  for (size_t i = 0; scaled && i < places.size(); ++i) {
    const Tensor& gradient = places[i].gradient;
    sums()[i].copy_from(gradient.defined() ? gradient : Tensor::zeros(sums()[i].shape(), dtype));
  }
}

}  // namespace plumb
