// A block takes one sequence in one direction through all its frames.
//
// Each frame is one small product of bands by weights. A warp owns 16 bands of 8 channels, and
// keeps their weights in registers as the B operands of `mma`: 1.5 H registers. So a thread holds
// every gate of four cells, which are two neighbouring channels of two bands. What the next frame
// multiplies passes through shared memory, in two buffers that take turns. One barrier a frame
// separates a buffer's writing from its reading, and its reading from its next writing.
#include "cuda/conv_lstm.hpp"

#include "cuda/launch.cuh"
#include "cuda/ptx.cuh"
#include "cuda/teams.cuh"

namespace ocd::cuda {
namespace {

constexpr int kGates = ops::Lstm::kGates;
constexpr int kTaps = ops::Window::kBands;
constexpr int kTileBands = 16;
constexpr int kTileChannels = 8;
constexpr int kMaxBands = 32;

constexpr int threads_for(int hidden, int bands) {
  return hidden / kTileChannels * static_cast<int>(ops::ceil_div(bands, kTileBands)) * kWarp;
}

template <class T>
struct ConvLstmParameters {
  ops::ConvLstmLoop loop;
  View<T, 3> states;  ///< The output, or its gradient.
};

/// A thread's place in the layer. `half` picks one of its two bands.
template <int Hidden>
struct Cells {
  const ops::ConvLstmLoop& loop;
  ops::ConvLstmLoop::Walk walk;
  int first_channel;  ///< Of the warp.
  int channel;
  int first_band;

  __device__ Cells(const ops::ConvLstmLoop& whole, bool backward)
      : loop(whole), walk(whole.walk(blockIdx.x, backward)) {
    constexpr int kGroups = Hidden / kTileChannels;
    const int warp = static_cast<int>(threadIdx.x) / kWarp;
    first_channel = warp % kGroups * kTileChannels;
    channel = first_channel + lane_index() % 4 * 2;
    first_band = warp / kGroups * kTileBands + lane_index() / 4;
  }

  __device__ int band(int half) const { return first_band + 8 * half; }
  __device__ bool is_real(int half) const { return band(half) < loop.bands; }

  /// The thread's two channels in an array that has `parts` times H values for a band and
  /// direction.
  __device__ Index offset(int parts, int step, int in_band, int part) const {
    const Index frame = Index{walk.time(step)} * loop.lengths.shape[0] + walk.sequence;
    const int within = ((2 * in_band + walk.direction) * parts + part) * Hidden + channel;
    return frame * (loop.bands * 2 * parts * Hidden) + within;
  }

  template <class T>
  __device__ auto& pair(const View<T, 3>& array, int parts, int step, int in_band,
                        int part = 0) const {
    using Word = std::conditional_t<std::is_const_v<T>, const Pair, Pair>;
    return *reinterpret_cast<Word*>(bf16_data(array) + offset(parts, step, in_band, part));
  }

  __device__ float2& carries(int step, int half) const {
    return *reinterpret_cast<float2*>(loop.carries.data + offset(1, step, band(half), 0));
  }
};

/// `Width` values for each band, with a band of zeros beyond each edge.
template <int Width>
struct BandBuffers {
  static constexpr int kSlabs = Width / 16;
  static constexpr int kPitch = Width / 2 + 4;  ///< Spreads a fragment's 8 rows over all the banks.

  Pair rows[2][kMaxBands + 2][kPitch];

  __device__ void clear() {
    for (unsigned i = threadIdx.x; i < sizeof(rows) / sizeof(Pair); i += blockDim.x) {
      reinterpret_cast<Pair*>(rows)[i] = 0;
    }
    __syncthreads();
  }

  __device__ void write(int step, int band, int column, Pair values) {
    rows[step & 1][band + 1][column / 2] = values;
  }

  /// Columns 16 `slab` and on of what the step before wrote, as the A operand that starts at
  /// `band`.
  __device__ void read(Pair (&operand)[4], int step, int band, int slab) const {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      operand[quarter] = rows[~step & 1][band + 1 + quarter % 2 * 8]
                             [8 * slab + quarter / 2 * 4 + lane_index() % 4];
    }
  }
};

/// The B operand of rows 16 `slab` and on, from `weight(row)` in the lane's column.
template <class Weight>
__device__ void load_operand(Pair (&operand)[2], int slab, const Weight& weight) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = 16 * slab + 8 * half + lane_index() % 4 * 2;
    operand[half] = pack(weight(row), weight(row + 1));
  }
}

/// A step's entries in `loop.gates`. They are fetched a step ahead, to hide the wait for them.
struct GatePairs {
  Pair values[2][kGates] = {};

  template <int Hidden>
  __device__ GatePairs(const Cells<Hidden>& cells, int step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for (int gate = 0; gate < kGates && cells.is_real(half) && step < cells.walk.length; ++gate) {
        values[half][gate] = cells.pair(cells.loop.gates, kGates, step, cells.band(half), gate);
      }
    }
  }

  __device__ void unpack_cell(float (&gates)[kGates], int half, int k) const {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      gates[gate] = unpack(values[half][gate], k);
    }
  }
};

template <int Hidden>
__device__ void record_forward(const Cells<Hidden>& cells, const View<Real, 3>& output, int step,
                               int half, const ops::CellStep (&next)[2]) {
  const ops::ConvLstmLoop& loop = cells.loop;
  const int band = cells.band(half);
  const Pair hidden = pack(next[0].hidden, next[1].hidden);
  cells.pair(output, 1, step, band) = hidden;
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    cells.pair(loop.gates, kGates, step, band, gate) =
        pack(next[0].saved[gate], next[1].saved[gate]);
  }
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    const int reader = band + 1 - tap;
    if (reader >= 0 && reader < loop.bands && step + 1 < cells.walk.length) {
      cells.pair(loop.previous, kTaps, step + 1, reader, tap) = hidden;
    }
  }
}

template <int Hidden>
__global__ void __launch_bounds__(threads_for(Hidden, kMaxBands), 1)
    conv_lstm_forward_kernel(const __grid_constant__ ConvLstmParameters<Real> parameters) {
  using Buffers = BandBuffers<Hidden>;
  __shared__ Buffers states;
  const Cells<Hidden> cells(parameters.loop, false);
  const float* const filter = cells.loop.weights[cells.walk.direction].data;
  const float* const bias = cells.loop.bias[cells.walk.direction].data + cells.channel;
  Pair weights[kTaps * Buffers::kSlabs][kGates][2];
#pragma unroll
  for (int slab = 0; slab < kTaps * Buffers::kSlabs; ++slab) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const int column = gate * Hidden + cells.first_channel + lane_index() / 4;
      load_operand(weights[slab][gate], slab,
                   [&](int row) { return filter[row * kGates * Hidden + column]; });
    }
  }
  states.clear();

  float2 carries[2] = {};
  GatePairs ahead(cells, 0);
  for (int step = 0; step < cells.walk.length; ++step) {
    float sums[kGates][4];
#pragma unroll
    for (int i = 0; i < 4 * kGates; ++i) {
      const int gate = i / 4;
      sums[gate][i % 4] =
          unpack(ahead.values[i / 2 % 2][gate], i % 2) + bias[gate * Hidden + i % 2];
    }
    ahead = GatePairs(cells, step + 1);
#pragma unroll
    for (int slab = 0; slab < kTaps * Buffers::kSlabs; ++slab) {
      Pair patch[4];
      states.read(patch, step, cells.first_band + slab / Buffers::kSlabs - 1,
                  slab % Buffers::kSlabs);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        mma(sums[gate], patch, weights[slab][gate][0], weights[slab][gate][1]);
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto cell = [&](int i, float carry) {
        return ops::Lstm::forward<FastMath>({sums[0][i], sums[1][i], sums[2][i], sums[3][i]}, {},
                                            carry);
      };
      const ops::CellStep next[2] = {cell(2 * half, carries[half].x),
                                     cell(2 * half + 1, carries[half].y)};
      if (cells.is_real(half)) {
        states.write(step, cells.band(half), cells.channel, pack(next[0].hidden, next[1].hidden));
        cells.carries(step, half) = carries[half];
        record_forward(cells, parameters.states, step, half, next);
      }
      carries[half] = {next[0].carry, next[1].carry};
    }
    __syncthreads();
  }
}

/// All that a backward step reads from global memory.
struct BackwardInputs {
  GatePairs saved;
  float2 carries[2] = {};
  Pair d_output[2] = {};

  template <int Hidden>
  __device__ BackwardInputs(const Cells<Hidden>& cells, const View<const Real, 3>& from, int step)
      : saved(cells, step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (cells.is_real(half) && step < cells.walk.length) {
        carries[half] = cells.carries(step, half);
        d_output[half] = cells.pair(from, 1, step, cells.band(half));
      }
    }
  }
};

template <int Hidden>
__global__ void __launch_bounds__(threads_for(Hidden, kMaxBands), 1)
    conv_lstm_backward_kernel(const __grid_constant__ ConvLstmParameters<const Real> parameters) {
  using Buffers = BandBuffers<kGates * Hidden>;
  __shared__ Buffers d_gates;
  const Cells<Hidden> cells(parameters.loop, true);
  Pair weights[kTaps][Buffers::kSlabs][2];
#pragma unroll
  for (int i = 0; i < kTaps * Buffers::kSlabs; ++i) {
    const int tap = i / Buffers::kSlabs;
    const int input = tap * Hidden + cells.first_channel + lane_index() / 4;
    const float* const filter = cells.loop.weights[cells.walk.direction][input].data;
    load_operand(weights[tap][i % Buffers::kSlabs], i % Buffers::kSlabs,
                 [&](int row) { return filter[row]; });
  }
  d_gates.clear();

  float d_carries[4] = {};
  BackwardInputs ahead(cells, parameters.states, 0);
  for (int step = 0; step < cells.walk.length; ++step) {
    const BackwardInputs inputs = ahead;
    ahead = BackwardInputs(cells, parameters.states, step + 1);
    float sums[kTaps][4] = {};  // A chain for each tap keeps the tensor core's pipeline full.
#pragma unroll
    for (int i = 0; i < kTaps * Buffers::kSlabs; ++i) {
      const int tap = i % kTaps;
      Pair operand[4];
      d_gates.read(operand, step, cells.first_band + 1 - tap, i / kTaps);
      mma(sums[tap], operand, weights[tap][i / kTaps][0], weights[tap][i / kTaps][1]);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto cell = [&](int k, float carry) {
        const int i = 2 * half + k;
        float saved[kGates];
        inputs.saved.unpack_cell(saved, half, k);
        const float d_hidden =
            unpack(inputs.d_output[half], k) + sums[0][i] + sums[1][i] + sums[2][i];
        const auto gradient =
            ops::Lstm::slopes<FastMath>(saved, carry).backward(d_hidden, d_carries[i]);
        d_carries[i] = gradient.carry;
        return gradient;
      };
      const ops::CellGradient<kGates> both[2] = {cell(0, inputs.carries[half].x),
                                                 cell(1, inputs.carries[half].y)};
      for (int gate = 0; gate < kGates && cells.is_real(half); ++gate) {
        const Pair values = pack(both[0].input[gate], both[1].input[gate]);
        d_gates.write(step, cells.band(half), gate * Hidden + cells.channel, values);
        cells.pair(cells.loop.gates, kGates, step, cells.band(half), gate) = values;
      }
    }
    __syncthreads();
  }
}

template <class T>
bool launch_if_it_fits(const Context& context, const ConvLstmParameters<T>& parameters,
                       void (*narrow)(ConvLstmParameters<T>), void (*wide)(ConvLstmParameters<T>)) {
  const ops::ConvLstmLoop& loop = parameters.loop;
  const bool fits = loop.gates.data.type() == RealType::bf16 && loop.bands <= kMaxBands &&
                    (loop.hidden == 16 || loop.hidden == 32);
  if (fits) {
    launch(context, loop.hidden == 16 ? narrow : wide,
           {loop.walks(), threads_for(loop.hidden, loop.bands)}, parameters);
  }
  return fits;
}

}  // namespace

bool tiled_conv_lstm_forward(const Context& context, const ops::ConvLstmLoop& loop,
                             View<Real, 3> output) {
  return launch_if_it_fits<Real>(context, {loop, output}, conv_lstm_forward_kernel<16>,
                                 conv_lstm_forward_kernel<32>);
}

bool tiled_conv_lstm_backward(const Context& context, const ops::ConvLstmLoop& loop,
                              View<const Real, 3> d_output) {
  return launch_if_it_fits<const Real>(context, {loop, d_output}, conv_lstm_backward_kernel<16>,
                                       conv_lstm_backward_kernel<32>);
}

}  // namespace ocd::cuda
