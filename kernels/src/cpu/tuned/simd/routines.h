#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/common/conversions.h"
#include "cpu/common/map.h"
#include "plumb/core/ops/window.h"

// The inner loops of the tuned path. This folder is compiled once for each instruction set, and each build
// fills in one table. Blocking and threading are done by the callers, which are compiled once. Strides count
// floats.

namespace plumb::cpu::simd {

/// What is done to a result before it is stored, in this order. `addend` and `relu_output` are laid out like
/// the result.
template <class T>
struct EpilogueOf {
  const float* bias = nullptr;
  const T* addend = nullptr;
  bool relu = false;
  /// The result is a gradient, to be taken back through the ReLU that gave these values.
  const T* relu_output = nullptr;
};
using Epilogue = EpilogueOf<float>;

/// The rows of A that the GEMM holds in registers at once. It holds one panel of B's columns, two vectors
/// wide.
constexpr int tile_rows = 6;

/// Memory that will be needed soon. A product fetches it meanwhile, a little at a time.
struct Ahead {
  const float* data = nullptr;
  /// The values in each of `runs` runs, which start `stride` apart.
  int64_t count = 0, runs = 1, stride = 0;
};

/// A product's A, in tiles of `tile_rows` rows. A(i, p) is data[i / tile_rows * tile + i % tile_rows * row +
/// p * step].
struct Tiles {
  const float* data;
  int64_t tile, row, step;
};

/// A product's B, in panels of Routines::panel columns. Column j of panel i has its row p at data[i * panel +
/// p * step + j]. It is read in whole vectors.
struct Panels {
  const float* data;
  int64_t panel, step;
};

/// C [m, n] = A [m, k] B [k, n], or C += A B, for a block of which one operand stays in the second cache.
struct Product {
  int64_t m, n, k;
  Tiles a;
  Panels b;
  float* c;
  int64_t c_row;
  bool accumulate = false;
  Epilogue epilogue{};
  Ahead ahead{};
  /// Usually B stays, and each tile of A meets all its panels. By panels, A stays and B may come from afar:
  /// each panel is fetched during the one before, and `next_b`, if given, during the last.
  bool by_panels = false;
  const float* next_b = nullptr;
};

/// Value (i, j) is data[i * row + j * column]. One of the two strides is 1.
template <class T>
struct MatrixOf {
  const T* data;
  int64_t row, column;
};
using Matrix = MatrixOf<float>;

/// Row i is at data + stride * i or, given `places`, at data + stride * places[i].
template <class T>
struct RowsOf {
  T* data;
  int64_t stride;
  const int64_t* places = nullptr;
};
using Rows = RowsOf<float>;

/// Images, channels-last, under a window. Only `channels` of the `pixel` values of each pixel are used.
struct Images {
  Window window;
  int64_t count, channels, pixel;
};

/// Taps of one row of a depthwise filter that share their loads: tap t joins a strip's pixel p to column p +
/// t.
struct TapRun {
  static constexpr int most_taps = 5;

  /// Of column 0, from the strip's place in x.
  int64_t x = 0;
  /// Their places in a row of the taps, which are stored by channels.
  int64_t taps[most_taps]{};
  int count = 0;
  /// Column c is padding unless the strip's `column` + c is in this range.
  int64_t begin = 0, end = 0;
};

/// The pixels of y that are held in registers at once.
struct PixelStrip {
  static constexpr int most_pixels = 8;

  /// Its places in a line of each map. That in x is `column` steps in.
  int64_t x, y, column;
  int pixels;
  int64_t first_run, end_run;
  /// Those of the strips before it.
  int64_t earlier_pixels;
};

/// A line of y, which meets `rows` rows of x and of the taps.
struct DepthwiseLine {
  const PixelStrip* strips;
  int64_t strip_count;
  const TapRun* runs;
  int64_t channels;
  /// Between a run's columns, and a strip's pixels.
  int64_t x_step, y_step;
  int64_t rows, x_row, tap_row;
  /// Where the next line starts in y, and the rows of x that it is the first to meet. They are prefetched,
  /// with `x_share` pixels of x for each of y.
  int64_t next_y, next_x, x_share;
};

/// A batch of maps cut into Winograd tiles, numbered by image, row and column. It has a vector of channels or
/// more.
struct TileGrid {
  Size2 map, tiles, padding;
  int64_t channels;
};

/// Transformed tiles: one matrix of tiles by channels for each position in a tile. With a `panel` stride the
/// channels are grouped as Product's B wants them, and a last, partial vector repeats channels to be whole.
struct Spectrum {
  float* data;
  int64_t position, tile, panel = 0;
};

/// Winograd's transforms from and to maps of type T.
template <class T>
struct MapTransforms {
  /// `zeros` stands in for a tile's line outside the map.
  using Transform = void (*)(const T* maps, const TileGrid& grid, int64_t first_tile, int64_t tiles,
                             const void* zeros, const Spectrum& to);
  Transform input;
  Transform output_gradient;
  /// Column 0 of `from` is channel `begin`. The range is a vector wide or more.
  void (*restore_output)(const Spectrum& from, const TileGrid& grid, int64_t first_tile, int64_t tiles,
                         int64_t begin, int64_t end, T* maps, const EpilogueOf<T>& epilogue);
};

/// Winograd's F(size x size, taps x taps), which has (size + taps - 1)^2 positions.
struct Winograd {
  int64_t size, taps;
  MapTransforms<float> floats;
  MapTransforms<BFloat16> bfloats;
  /// All the taps, `count` floats each and in whole vectors, to one run of `count` floats for each position.
  void (*transform_filters)(const float* taps, int64_t count, float* to, int64_t position);
  /// The transpose of the input's transform. Its tiles overlap, so it adds to `maps`.
  void (*add_input_gradient)(const Spectrum& from, const TileGrid& grid, int64_t first_tile, int64_t tiles,
                             int64_t begin, int64_t end, float* maps);
  /// `from` has filters for tiles, and is summed over `parts` spectra that lie `part` apart.
  void (*restore_filter_gradient)(const Spectrum& from, int64_t parts, int64_t part, int64_t filters,
                                  int64_t begin, int64_t end, int64_t channels, float* dweight);
};

/// y = (x - mean) * scale + shift + other * other_scale, with a value a column. `other` may be null.
template <class T, class Other = T>
struct ColumnAffine {
  const T* x;
  const float *mean, *scale, *shift;
  const Other* other = nullptr;
  const float* other_scale = nullptr;
};

/// A batch norm's loops, for an x of type T and a dy of type Gradient.
template <class T, class Gradient>
struct NormLoops {
  /// Adds, for each column, the sum of dy to `first` and that of dy * (x - pivot) to `second`.
  void (*column_products)(const Gradient* dy, const T* x, const float* pivot, int64_t rows, int64_t columns,
                          float* first, float* second);
  void (*column_affine)(const ColumnAffine<T, Gradient>& terms, int64_t rows, int64_t columns, T* y,
                        const EpilogueOf<T>& epilogue);
};

/// Rows of a layer norm. `mean` and `inverse_std` are written going forward and read going back.
struct NormRows {
  int64_t rows, columns;
  const float *x, *weight;
  float *mean, *inverse_std;
  /// Otherwise the mean is taken to be 0, which makes it an RMS norm.
  bool centered;
};

/// One time step of `rows` rows. A state has `hidden` values a row, and the gates that many for each gate.
struct CellRows {
  int64_t rows, hidden;
  /// What the step saves, in one run a row: the gates; the LSTM's c as it was, or the GRU's recurrent half of
  /// n; and h as it was.
  float* kept;
  /// Updated in place: the states going forward, their gradients going back. A GRU has no c.
  float *h, *c;
  /// The gates' two halves going forward, their gradients going back. An LSTM has only their sum, as `input`.
  Rows input, recurrent;
};

struct RecurrentCell {
  void (*step)(const CellRows& rows);
  /// Leaves in h only the gradient that bypasses the recurrent weights, which in an LSTM is none.
  void (*step_back)(const CellRows& rows);
};

/// A run of weights with their gradients and slots, as in ops::Update. The gradient used is
/// gradient * scale + weight * decay.
struct WeightRun {
  int64_t count;
  float* weights;
  const float* gradients;
  float *slot0, *slot1, *slot2;
  float scale, decay;
};

/// 1 - beta is rounded from double: in float, 1 - 0.999 is wrong in its fifth digit.
struct Average {
  float keep, take;
};

/// The loops that take activations as they are stored, as float or BFloat16. They compute in float32.
template <class T>
struct ActivationRoutines {
  void (*load_rows)(const RowsOf<T>& from, const Rows& to, int64_t rows, int64_t columns, bool add);
  void (*store_rows)(const Rows& from, const RowsOf<T>& to, int64_t rows, int64_t columns);

  /// A row for each output pixel from `first`, tap by tap. Each must have room for one more vector.
  void (*gather_patches)(const Images& images, const T* x, int64_t first, int64_t pixels, float* patches,
                         int64_t patch_row);
  /// `x` and `taps` start at the first rows that the line meets. `bias` may be null.
  void (*depthwise)(const DepthwiseLine& line, const T* x, const float* taps, const float* bias, float* y);
  /// Adds to `dtaps`. Each strip's pixels are a power of two.
  void (*depthwise_grad_weight)(const DepthwiseLine& line, const T* x, const T* dy, float* dtaps);

  /// On lines of the output, numbered through the batch. `winners` may be null.
  void (*max_pool)(const Images& images, const T* x, int64_t begin, int64_t end, T* y, int32_t* winners);
  void (*avg_pool)(const Images& images, const T* x, int64_t begin, int64_t end, T* y);

  /// These two add, for each column, to `first` and `second`: the sum of x; the sums of x - pivot and of its
  /// square.
  void (*column_sums)(const T* x, int64_t rows, int64_t columns, float* first);
  void (*column_moments)(const T* x, const T* pivot, int64_t rows, int64_t columns, float* first,
                         float* second);
  NormLoops<T, T> norm;
  /// A chain takes and gives floats. These go before and after it.
  void (*affine_to_chain)(const ColumnAffine<T>& terms, int64_t rows, int64_t columns, float* y);
  NormLoops<T, float> chained_norm;

  /// On floats, these work in place too. A bias has a value for each of `count`.
  void (*apply_epilogue)(const float* x, int64_t count, T* y, const EpilogueOf<T>& epilogue);
  /// `counter` and `key` are the two words that ops::Dropout::bits() mixes, for the first value.
  void (*dropout)(const T* x, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold, float scale,
                  T* y, const EpilogueOf<T>& epilogue);
};

struct Routines : ActivationRoutines<float> {
  const char* name;
  int64_t lanes;
  /// Two vectors.
  int64_t panel;
  ActivationRoutines<BFloat16> bfloats;

  void (*multiply)(const Product& product);
  /// C = A B' for very few rows of A, with both stored by rows of k.
  void (*dot_rows)(const float* a, int64_t m, const float* b, int64_t n, int64_t k, float* c, int64_t c_row);
  /// B [k, n] into panels of k rows, `panel_stride` apart. The last is padded with values that mean nothing.
  void (*pack_columns)(const Matrix& b, int64_t k, int64_t n, float* panels, int64_t panel_stride);
  /// A [m, k], stored by columns, into tiles of k * tile_rows values.
  void (*pack_rows)(const Matrix& a, int64_t m, int64_t k, float* tiles);
  void (*transpose)(const float* from, int64_t from_row, int64_t rows, int64_t columns, float* to,
                    int64_t to_row);

  void (*add_patches)(const Images& images, const float* patches, int64_t patch_row, int64_t first,
                      int64_t pixels, float* dx);
  std::array<Winograd, 3> winograds;

  /// A pool's gradient, on one image. Null `winners` means average pooling.
  void (*unpool)(const Images& images, const float* dy, const int32_t* winners, float* dx);

  void (*layer_norm)(const NormRows& rows, const float* bias, float eps, float* y);
  /// Adds to `dweight` and `dbias`.
  void (*layer_norm_grad)(const NormRows& rows, const float* dy, float* dx, float* dweight, float* dbias);

  /// As SoftmaxLoops.
  float (*largest_logit)(const float* x, int64_t count);
  void (*exponentiate)(float* x, int64_t count);
  float (*sum_row)(const float* x, int64_t count);

  RecurrentCell lstm, gru;

  /// On a row of attention's scores, as in TileMath.
  float (*largest_score)(const float* scores, int64_t count);
  float (*exponentiate_scores)(float* scores, int64_t count, float shift);
  void (*differentiate_scores)(float* scores, float* gradients, int64_t count, float shift, float rest,
                               float mean);

  /// It works in place too.
  void (*add)(const float* a, const float* b, int64_t count, float* y);
  MapOf map_of;
  Conversions conversions;

  float (*sum_of_squares)(const float* x, int64_t count);
  /// weight = weight * shrink - rate * first / (sqrt(second) * correction + eps)
  void (*adam)(const WeightRun& run, Average first, Average second, float shrink, float rate,
               float correction, float eps);
  /// `look_ahead` is the momentum with Nesterov's rule, and otherwise 0.
  void (*sgd)(const WeightRun& run, Average velocity, float look_ahead, float rate);
  void (*rmsprop)(const WeightRun& run, Average average, float momentum, float rate, float eps);
};

/// How values of type T become pairs. Rows of pairs are padded with zeros to whole vectors.
template <class T>
struct Pairing {
  /// Neighbours in a row: from [rows, count] to [rows, count / 2].
  void (*along)(const T* from, int64_t from_row, int64_t rows, int64_t count, float* to, int64_t to_row);
  /// Neighbours in a column: from [count, columns] to [count / 2, columns], in panels that are `to_panel`
  /// apart.
  void (*across)(const T* from, int64_t from_row, int64_t count, int64_t columns, float* to, int64_t to_row,
                 int64_t to_panel);
};

/// Products of bfloat16 factors, summed in float32. Two factors that are neighbours along k fill one float's
/// place, as a *pair*. So Routines of the same lanes can move and pack them, and a Product's k counts pairs.
struct PairRoutines {
  const char* name;
  int64_t lanes;
  /// What pairing a float costs, in the multiply-adds that must be halved to repay it.
  int64_t pairing_cost;

  void (*multiply)(const Product& product);
  Pairing<float> of_floats;
  Pairing<BFloat16> of_bfloats;
};

/// Null unless this processor has AVX512-BF16.
const PairRoutines* supported_pair_routines();

/// The builds that this processor can run, the fastest first.
std::vector<const Routines*> supported_routines();

}  // namespace plumb::cpu::simd
