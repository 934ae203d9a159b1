// The backward time loop of an LSTM or GRU layer as one persistent kernel.
//
// Each step needs d_hidden = weights' * d_gates. Gathering d_gates in every block would move four
// times the forward pass's bytes. Instead a *slice* of the units multiplies its own d_gates into a
// partial d_hidden for all units, and sends each part to its owner, who adds the slices up.
#include "cuda/recurrent_exchange.cuh"
#include "cuda/recurrent_place.cuh"
#include "cuda/recurrent_waves.cuh"

namespace ocd::cuda {
namespace {

template <class Policy, class Tile>
struct Slices {
  /// A slice is a block, or part of one in a small cluster: its warps need 32 outputs each.
  static constexpr int kCount = ops::max(Tile::kBlocks, 4);
  static constexpr int kUnits = Tile::kWidth / kCount;
  static constexpr int kPerBlock = kCount / Tile::kBlocks;
  static constexpr int kSlabs = Policy::kGates * kUnits / 16;  ///< Along the sum, of 16 terms each.
  static constexpr int kSpans = kCount / 4 / Tile::kGroups;    ///< Of 32 outputs, for each warp.
  static_assert(kCount % (4 * Tile::kGroups) == 0 && kUnits % 16 == 0);

  /// For each group, 16 bytes for each gate and unit of a slice, in whole loads of 32.
  using Gates = uint4[kPerBlock][Tile::kGroups][ops::round_up(Policy::kGates * kUnits, kWarp)];
  /// A message is 4 units of 2 sequences, from one slice.
  using Partials = Exchange<Tile, kCount * Tile::kUnits, Delivery::to_one>;
};

/// A warp's part of the transposed recurrent weights, held in registers as A operands of `mma`.
///
/// Which output an operand's row stands for is free. In a span's two operands, the four rows of a
/// lane are four neighbouring units, so that its results are one 16-byte message.
template <class Policy, class Tile>
class BackwardWeights {
  using Slice = Slices<Policy, Tile>;

 public:
  __device__ BackwardWeights(const ops::BackwardLoop& loop, const Place<Tile>& place)
      : slice_(place.unit / Slice::kUnits),
        first_output_((place.group * Slice::kUnits + place.unit % Slice::kUnits) / kWarpUnits *
                          Slice::kSpans * 32 +
                      4 * place.row) {
    const int hidden = static_cast<int>(loop.layer.hidden);
    const Bf16* const weights = bf16_data(loop.inputs.weights.recurrent) +
                                place.direction * Policy::kGates * hidden * hidden;
#pragma unroll
    for (int span = 0; span < Slice::kSpans; ++span) {
#pragma unroll
      for (int eighth = 0; eighth < 2 * Slice::kSlabs; ++eighth) {
        const int gate = 8 * eighth / Slice::kUnits;
        const int unit = slice_ * Slice::kUnits + 8 * eighth % Slice::kUnits + 2 * place.pair;
        const int output = first_output_ + 32 * span;
        uint2 even{};
        uint2 odd{};
        if (unit < hidden && output < hidden) {
          const Bf16* const row = weights + (gate * hidden + unit) * hidden + output;
          even = *reinterpret_cast<const uint2*>(row);
          odd = *reinterpret_cast<const uint2*>(row + hidden);
        }
        interleave(&operands_[span][0][eighth / 2][eighth % 2 * 2], even.x, odd.x);
        interleave(&operands_[span][1][eighth / 2][eighth % 2 * 2], even.y, odd.y);
      }
    }
  }

  /// Multiplies the slice's `d_gates` of a group, and sends the results. They travel as bf16, which
  /// rounds them no more than their factors were rounded.
  __device__ void scatter(typename Slice::Partials& exchange, int round, int group,
                          const uint4* d_gates, const Place<Tile>& place) const {
    float sums[Slice::kSpans][2][4] = {};
#pragma unroll
    for (int slab = 0; slab < Slice::kSlabs; slab += 2) {
      Pair terms[4];
      load_transposed(terms, d_gates + 16 * slab + place.lane);
#pragma unroll
      for (int k = 0; k < ops::min(2, Slice::kSlabs - slab); ++k) {
#pragma unroll
        for (int span = 0; span < Slice::kSpans; ++span) {
          mma(sums[span][0], operands_[span][0][slab + k], terms[2 * k], terms[2 * k + 1]);
          mma(sums[span][1], operands_[span][1][slab + k], terms[2 * k], terms[2 * k + 1]);
        }
      }
    }
#pragma unroll
    for (int span = 0; span < Slice::kSpans; ++span) {
      const auto& [low, high] = sums[span];
      const int output = first_output_ + 32 * span;
      exchange.send(round, output / Tile::kUnits, group,
                    slice_ * Tile::kUnits + output % Tile::kUnits + place.pair,
                    {pack(low[0], low[1]), pack(low[2], low[3]), pack(high[0], high[1]),
                     pack(high[2], high[3])});
    }
  }

  /// Adds what every slice sent for the thread's unit. A warp's reads fall in 32 different banks.
  static __device__ void gather(float (&d_hidden)[2], const uint4* messages,
                                const Place<Tile>& place) {
    const Pair* const mine =
        reinterpret_cast<const Pair*>(messages + place.block_unit / 4 * 4 + place.pair) +
        place.block_unit % 4;
#pragma unroll
    for (int slice = 0; slice < Slice::kCount; slice += 2) {
      const Pair one = mine[4 * slice * Tile::kUnits];
      const Pair other = mine[4 * (slice + 1) * Tile::kUnits];
      d_hidden[0] += unpack(one, 0) + unpack(other, 0);
      d_hidden[1] += unpack(one, 1) + unpack(other, 1);
    }
  }

 private:
  static __device__ void interleave(Pair* rows, Pair even, Pair odd) {
    rows[0] = __byte_perm(even, odd, 0x5410);
    rows[1] = __byte_perm(even, odd, 0x7632);
  }

  int slice_;
  int first_output_;
  Pair operands_[Slice::kSpans][2][Slice::kSlabs][4];
};

/// Streams a thread's tape entries and output gradients through its own slots of shared memory,
/// kPrefetchDepth steps ahead.
template <class Policy, class Tile>
class TapeStream {
 public:
  struct Ring {
    uint4 saved[kPrefetchDepth][Tile::kThreads];
    float2 carries[kPrefetchDepth][Tile::kThreads];
    Pair d_outputs[kPrefetchDepth][Tile::kThreads];
  };

  __device__ TapeStream(Ring& ring, const ops::BackwardLoop& loop, const Place<Tile>& place,
                        Walk walk)
      : ring_(ring),
        steps_(place.steps),
        saved_(place.taped(reinterpret_cast<const uint4*>(bf16_data(loop.tape.saved)), loop.layer,
                           walk)),
        carries_(
            place.taped(reinterpret_cast<const float2*>(loop.tape.carries.data), loop.layer, walk)),
        d_outputs_(place.transposed(loop.from.sequences, loop.layer, 1, walk)) {
    for (int step = 0; step < kPrefetchDepth; ++step) {
      fetch(step);
    }
  }

  __device__ void fetch(int step) {
    if (step < steps_) {
      const int slot = step & (kPrefetchDepth - 1);
      copy_async(&ring_.saved[slot][threadIdx.x], saved_.next());
      copy_async(&ring_.carries[slot][threadIdx.x], carries_.next());
      copy_async(&ring_.d_outputs[slot][threadIdx.x], d_outputs_.next());
    }
    commit_copies();
  }

  __device__ void read(typename Policy::Slopes (&slopes)[2], Pair& d_output, int step) {
    await_copies<kPrefetchDepth - 1>();
    const int slot = step & (kPrefetchDepth - 1);
    const uint4 saved = ring_.saved[slot][threadIdx.x];
    const float2 carries = ring_.carries[slot][threadIdx.x];
    d_output = transpose(ring_.d_outputs[slot][threadIdx.x]);
    for (int k = 0; k < 2; ++k) {
      slopes[k] = Policy::template slopes<FastMath>(
          {unpack(saved.x, k), unpack(saved.y, k), unpack(saved.z, k), unpack(saved.w, k)},
          k == 0 ? carries.x : carries.y);
    }
  }

 private:
  Ring& ring_;
  int steps_;
  Cursor<const uint4> saved_;
  Cursor<const float2> carries_;
  Cursor<const Pair> d_outputs_;
};

/// The gradients of the two sides of the thread's gates, as fragments.
template <class Policy>
struct GateFragments {
  Pair input[Policy::kGates];
  Pair recurrent[Policy::kGates];
};

/// Writes the gates' gradients, a time for each call.
template <class Policy>
class GateWriter {
 public:
  template <class Tile>
  __device__ GateWriter(const ops::BackwardLoop& loop, const Place<Tile>& place, Walk walk)
      : input_(place.transposed(loop.work.d_input_gates, loop.layer, Policy::kGates, walk)),
        recurrent_(place.transposed(loop.work.d_recurrent_gates, loop.layer, Policy::kGates, walk)),
        gate_stride_(static_cast<int>(loop.layer.hidden) / 2) {}

  __device__ void write(const GateFragments<Policy>& fragments) {
    write_side(input_, fragments.input);
    if constexpr (Policy::kGateGradientsDiffer) {
      write_side(recurrent_, fragments.recurrent);
    }
  }

 private:
  __device__ void write_side(Cursor<Pair>& side, const Pair (&fragments)[Policy::kGates]) const {
    Pair* const first = side.next();
    Pair transposed[Policy::kGates];
    for (int gate = 0; gate < Policy::kGates; ++gate) {
      transposed[gate] = transpose(fragments[gate]);
    }
    for (int gate = 0; side.exists() && gate < Policy::kGates; ++gate) {
      first[gate * gate_stride_] = transposed[gate];
    }
  }

  Cursor<Pair> input_;
  Cursor<Pair> recurrent_;
  int gate_stride_;
};

template <class Policy, class Tile>
struct BackwardShared {
  typename Slices<Policy, Tile>::Partials::Shared inbox;
  typename Slices<Policy, Tile>::Gates d_gates[2];
  typename TapeStream<Policy, Tile>::Ring ring;
};

// The body of both kernels. recurrent_place.cuh says who owns what. A thread keeps up to
// width / (2 groups) registers of weights. Shared memory holds the partial sums that the block has
// received, its d_gates and the tape's ring: 96 KiB at the most.
//
// Besides the exchange, a step has one block barrier, after which a slice's d_gates are all in
// shared memory. They are double-buffered, since a warp may start the next step while another still
// multiplies. A block sends round r + 1 only after that barrier, hence after all its warps have
// read round r, and every block hears from every other: that is the chain which the exchange
// requires.
template <class Policy, class Tile>
__device__ __forceinline__ void run_backward(const ops::BackwardLoop& loop, const Crews& crews,
                                             int first_crew) {
  using Slice = Slices<Policy, Tile>;
  extern __shared__ uint4 shared_memory[];
  auto& [inbox, d_gates, ring] = *reinterpret_cast<BackwardShared<Policy, Tile>*>(shared_memory);

  const Place<Tile> place(loop.layer, loop.inputs.lengths, first_crew);
  TapeStream<Policy, Tile> stream(ring, loop, place, place.walk(loop.layer, true));
  const BackwardWeights<Policy, Tile> weights(loop, place);
  GateWriter<Policy> padding(loop, place, place.padding());
  for (int time = place.steps; time < loop.layer.steps; ++time) {
    padding.write({});
  }
  GateWriter<Policy> writer(loop, place, place.walk(loop.layer, true));
  float d_hidden[2];
  float d_carry[2];
  for (int k = 0; k < 2; ++k) {
    d_hidden[k] = place.read_state(loop.from.final.hidden, k);
    d_carry[k] = place.read_state(loop.from.final.cell, k);
  }
  typename Slice::Partials exchange(inbox, crews, place);
  const auto gather = [&](int group, const uint4* messages) {
    if (group == place.group) {
      weights.gather(d_hidden, messages, place);
    }
  };

  for (int step = 0; step < place.steps; ++step) {
    const int time = loop.layer.time(place.direction, place.steps - 1 - step, place.steps);
    const bool active[2] = {time < place.lengths[0], time < place.lengths[1]};
    const Pair active_bits = mask_of(active);
    typename Policy::Slopes slopes[2];
    Pair d_output = 0;
    stream.read(slopes, d_output, step);
    d_hidden[0] += unpack(d_output & active_bits, 0);
    d_hidden[1] += unpack(d_output & active_bits, 1);

    if (step > 0) {
      exchange.receive(step - 1, gather);
    }
    const ops::CellGradient<Policy::kGates> cells[2] = {
        slopes[0].backward(d_hidden[0], d_carry[0]), slopes[1].backward(d_hidden[1], d_carry[1])};
    auto& slice_gates = d_gates[step & 1][place.block_unit / Slice::kUnits];
    GateFragments<Policy> fragments;
    for (int gate = 0; gate < Policy::kGates; ++gate) {
      fragments.input[gate] = pack(cells[0].input[gate], cells[1].input[gate]) & active_bits;
      fragments.recurrent[gate] =
          pack(cells[0].recurrent[gate], cells[1].recurrent[gate]) & active_bits;
      uint4* const row =
          slice_gates[place.group] + gate * Slice::kUnits + place.block_unit % Slice::kUnits;
      reinterpret_cast<Pair*>(row)[place.pair] = fragments.recurrent[gate];
    }
    for (int k = 0; k < 2; ++k) {  // An idle sequence keeps its gradients for its last real step.
      d_hidden[k] = active[k] ? 0 : d_hidden[k];
      d_carry[k] = active[k] ? cells[k].carry : d_carry[k];
    }
    __syncthreads();
    for (int group = 0; group < exchange.groups(); ++group) {
      weights.scatter(exchange, step, group, slice_gates[group], place);
    }
    exchange.post();

    writer.write(fragments);
    stream.fetch(step + kPrefetchDepth);
  }

  if (place.steps > 0) {
    exchange.receive(place.steps - 1, gather);
  }
  for (int k = 0; k < 2; ++k) {
    place.write_state(loop.d_initial.hidden, k,
                      d_hidden[k] + (Policy::kCarryIsHidden ? d_carry[k] : 0));
    place.write_state(loop.d_initial.cell, k, d_carry[k]);
  }
  exchange.close();
}

template <class Policy, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    recurrent_backward_cluster_kernel(const __grid_constant__ Wave<ops::BackwardLoop> wave) {
  run_backward<Policy, Tile>(wave.loop, wave.crews, 0);
}

template <class Policy, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    recurrent_backward_grid_kernel(const __grid_constant__ Wave<ops::BackwardLoop> wave) {
  run_backward<Policy, Tile>(wave.loop, wave.crews, wave.first_crew);
}

}  // namespace

void persistent_backward_loop(const Context& context, const Crews& crews,
                              const ops::BackwardLoop& loop) {
  ops::with_cell(loop.layer.cell, [&](auto policy) {
    with_tiling(crews.row, [&](auto row) {
      using Policy = decltype(policy);
      using Chosen = Tile<decltype(row)::value>;
      const auto start = launch_waves<Chosen, BackwardShared<Policy, Chosen>, ops::BackwardLoop>;
      if constexpr (Chosen::kInGrid) {
        start(context, recurrent_backward_grid_kernel<Policy, Chosen>, crews, loop);
      } else {
        start(context, recurrent_backward_cluster_kernel<Policy, Chosen>, crews, loop);
      }
    });
  });
}

}  // namespace ocd::cuda
