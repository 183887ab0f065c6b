#pragma once

#include "plumb/models/spec.h"

// The words in which the catalogue is written. Each gives a list of layers, and lists are joined with +.

namespace plumb::spec {

inline Layers operator+(Layers first, const Layers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Layers operator*(const Layers& layers, int times) {
  Layers repeated;
  for (int i = 0; i < times; ++i) repeated = std::move(repeated) + layers;
  return repeated;
}

}  // namespace plumb::spec

namespace plumb::words {

using spec::Layers;

inline Layers relu() { return {spec::ReLU{}}; }
inline Layers pool() { return {spec::MaxPool2d{{.kernel = 2}}}; }
inline Layers global_pool() { return {spec::GlobalAvgPool{}}; }
inline Layers flatten() { return {spec::Flatten{}}; }
inline Layers drop(double rate) { return {spec::Dropout{rate}}; }
inline Layers linear(int64_t features, std::string name = {}) {
  return {{spec::Linear{features}, std::move(name)}};
}
inline Layers dense(int64_t features, std::string name = {}) {
  return linear(features, std::move(name)) + relu();
}

}  // namespace plumb::words
