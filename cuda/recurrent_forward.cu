// The forward time loop of an LSTM or GRU layer as one persistent kernel.
#include "cuda/recurrent_exchange.cuh"
#include "cuda/recurrent_place.cuh"
#include "cuda/recurrent_waves.cuh"

namespace ocd::cuda {
namespace {

/// A warp's share of the columns of its 8 units' recurrent weights, held in registers as the A
/// operands of `mma`, in slabs of 16 columns. An operand stacks two gates. A GRU's third gate has
/// no partner, so its operands stack two slabs instead; each is multiplied twice, and half of each
/// product is ignored.
template <class Policy, class Tile>
class ForwardWeights {
  static constexpr int kGates = Policy::kGates;
  static constexpr int kColumns = Tile::kWidth / Tile::kGroups;
  static constexpr int kSlabs = kColumns / 16;
  static_assert(kColumns % 32 == 0);

  static __device__ constexpr bool is_lone(int gate) { return kGates == 3 && gate == 2; }

  /// Which half of which operand holds a slab of a gate.
  static __device__ constexpr int half_of(int gate, int slab) {
    return (is_lone(gate) ? slab : gate) % 2;
  }
  static __device__ constexpr int operand_of(int gate, int slab) {
    return gate / 2 * kSlabs + (is_lone(gate) ? slab / 2 : slab);
  }

 public:
  __device__ ForwardWeights(const ops::ForwardLoop& loop, const Place<Tile>& place)
      : first_column_(place.group * kColumns) {
    const int hidden = static_cast<int>(loop.layer.hidden);
    const RecurrentWeights& weights = loop.inputs.weights;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const int row = (place.direction * kGates + gate) * hidden + (place.real ? place.unit : 0);
      const auto* const pairs = reinterpret_cast<const Pair*>(bf16_data(weights.recurrent) +
                                                              row * hidden + first_column_);
#pragma unroll
      for (int eighth = 0; eighth < 2 * kSlabs; ++eighth) {
        operands_[operand_of(gate, eighth / 2)][half_of(gate, eighth / 2) + eighth % 2 * 2] =
            first_column_ + 8 * eighth < hidden ? pairs[4 * eighth + place.pair] : 0;
      }
      input_bias_[gate] = weights.input_bias.data[row];
      const float bias = weights.recurrent_bias.data[row] + (is_lone(gate) ? 0 : input_bias_[gate]);
      recurrent_bias_[gate] = place.group == 0 ? bias : 0;  // Only one share has it.
    }
  }

  /// Only a GRU's third gate keeps its two sides apart. The others have one bias, on the other
  /// side.
  __device__ float input(int gate, float projected) const {
    return is_lone(gate) ? projected + input_bias_[gate] : projected;
  }

  /// gates[k] = the warp's share of bias + weights * hidden, for the thread's sequence k of a
  /// group. `hidden` has 16 bytes a unit.
  __device__ void multiply(float (&gates)[2][kGates], const uint4* hidden, int lane) const {
    float sums[2][2][4] = {};  // Two chains for each operand keep the tensor core's pipeline full.
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      sums[0][gate / 2][gate % 2 * 2] = recurrent_bias_[gate];
      sums[0][gate / 2][gate % 2 * 2 + 1] = recurrent_bias_[gate];
    }
#pragma unroll
    for (int slab = 0; slab < kSlabs; slab += 2) {
      Pair state[4];
      load_transposed(state, hidden + first_column_ + 16 * slab + lane);
#pragma unroll
      for (int chain = 0; chain < 2; ++chain) {
        mma(sums[chain][0], operands_[operand_of(0, slab + chain)], state[2 * chain],
            state[2 * chain + 1]);
        mma(sums[chain][1], operands_[operand_of(2, slab + chain)], state[2 * chain],
            state[2 * chain + 1]);
      }
    }
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      for (int k = 0; k < 2; ++k) {
        gates[k][gate] =
            sums[0][gate / 2][gate % 2 * 2 + k] + sums[1][gate / 2][half_of(gate, 1) * 2 + k];
      }
    }
  }

 private:
  int first_column_;
  Pair operands_[kGates * kSlabs / 2][4];
  float input_bias_[kGates];
  float recurrent_bias_[kGates];
};

/// Streams a warp's projected inputs through shared memory, kPrefetchDepth steps ahead. A lane
/// fetches the 8 units of one gate and sequence, and `ldmatrix` turns them into fragments.
template <class Policy, class Tile>
class InputStream {
 public:
  using Ring = uint4[kPrefetchDepth][Tile::kThreads];

  __device__ InputStream(Ring& ring, const ops::ForwardLoop& loop, const Place<Tile>& place)
      : slots_(&ring[0][threadIdx.x]),
        steps_(place.steps),
        source_(start(loop, place), loop.work.projected.strides[0], place.walk(loop.layer, false)) {
    for (int step = 0; step < kPrefetchDepth; ++step) {
      fetch(step);
    }
  }

  __device__ void fetch(int step) {
    __syncwarp();  // Other lanes have read the slot that this refills.
    if (const Bf16* const source = source_.next(); step < steps_) {
      copy_async(slot(step), source);
    }
    commit_copies();
  }

  __device__ void read(Pair (&gates)[4], int step) {
    await_copies<kPrefetchDepth - 1>();
    __syncwarp();  // Each lane has waited only for its own copy.
    load_transposed(gates, slot(step));
  }

 private:
  /// A lane with nothing of its own to fetch repeats a valid address, and its data goes unused.
  static __device__ const Bf16* start(const ops::ForwardLoop& loop, const Place<Tile>& place) {
    const ops::RecurrentLayer& layer = loop.layer;
    const int gate = ops::min(place.lane / 8, Policy::kGates - 1);
    const Index sequence = ops::min<Index>(place.first_sequence + place.lane % 8, layer.batch - 1);
    return bf16_data(loop.work.projected) + sequence * loop.work.projected.strides[1] +
           (place.direction * Policy::kGates + gate) * layer.hidden +
           (place.real ? place.unit - place.row : 0);
  }

  __device__ uint4* slot(int step) {
    return slots_ + (step & (kPrefetchDepth - 1)) * Tile::kThreads;
  }

  uint4* slots_;
  int steps_;
  Cursor<const Bf16> source_;
};

/// Hands each share of a product to a warp of its group, which adds them in a fixed order.
template <class Policy, class Tile>
struct Shares {
  using Gates = float[2][Policy::kGates];

  float2 sums[Tile::kGroups][Policy::kGates][Tile::kGroups > 1 ? Tile::kThreads : 1];

  __device__ void put(int group, const Gates& gates) {
    if constexpr (Tile::kGroups > 1) {
      for (int gate = 0; gate < Policy::kGates; ++gate) {
        sums[group][gate][threadIdx.x] = {gates[0][gate], gates[1][gate]};
      }
    }
  }

  /// With one group, `gates` is already the whole product.
  __device__ void total(Gates& gates, const Place<Tile>& place) const {
    if constexpr (Tile::kGroups > 1) {
      __syncthreads();
      for (int gate = 0; gate < Policy::kGates; ++gate) {
        const float2* const mine = &sums[place.group][gate][threadIdx.x % Tile::kGroupThreads];
        float2 sum = mine[0];
        for (int share = 1; share < Tile::kGroups; ++share) {
          const float2 term = mine[share * Tile::kGroupThreads];
          sum = {sum.x + term.x, sum.y + term.y};
        }
        gates[0][gate] = sum.x;
        gates[1][gate] = sum.y;
      }
    }
  }
};

/// Writes the outputs and the tape, a time for each call.
class Recorder {
 public:
  template <class Tile>
  __device__ Recorder(const ops::ForwardLoop& loop, const Place<Tile>& place, Walk walk)
      : outputs_(place.transposed(loop.outputs.sequences, loop.layer, 1, walk)),
        previous_(place.transposed(loop.tape.previous, loop.layer, 1, walk)),
        saved_(place.taped(reinterpret_cast<uint4*>(bf16_data(loop.tape.saved)), loop.layer, walk)),
        carries_(place.taped(reinterpret_cast<float2*>(loop.tape.carries.data), loop.layer, walk)) {
  }

  __device__ void write_hidden(Pair before, Pair after) {
    outputs_.put(transpose(after));
    previous_.put(transpose(before));
  }

  __device__ void write_cells(const ops::CellStep (&next)[2], float2 carries) {
    const auto saved = [&](int k) { return pack(next[0].saved[k], next[1].saved[k]); };
    saved_.put({saved(0), saved(1), saved(2), saved(3)});
    carries_.put(carries);
  }

 private:
  Cursor<Pair> outputs_;
  Cursor<Pair> previous_;
  Cursor<uint4> saved_;
  Cursor<float2> carries_;
};

/// A message is one unit of a group's hidden state.
template <class Tile>
using StateExchange = Exchange<Tile, Tile::kWidth, Delivery::to_all>;

template <class Policy, class Tile>
struct ForwardShared {
  typename InputStream<Policy, Tile>::Ring ring;
  typename StateExchange<Tile>::Shared inbox;
  Shares<Policy, Tile> shares;
};

// The body of both kernels. recurrent_place.cuh says who owns what. A thread keeps up to
// width / (2 groups) registers of weights. Shared memory holds the crew's hidden state, 16 bytes
// for each unit and group, the input ring and the shares of the product: 96 KiB at the most.
//
// With one group, the loop's only synchronisation is the exchange; more add a block barrier for the
// shares. Every warp adds to the next state, and only after it has read this one and its shares. So
// whoever has received round r + 1 may overwrite both, which is the chain that the exchange
// requires. The critical path is receive, multiply, cell, send; all other global traffic follows
// the send.
template <class Policy, class Tile>
__device__ __forceinline__ void run_forward(const ops::ForwardLoop& loop, const Crews& crews,
                                            int first_crew) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<ForwardShared<Policy, Tile>*>(shared_memory);

  const Place<Tile> place(loop.layer, loop.inputs.lengths, first_crew);
  InputStream<Policy, Tile> stream(shared.ring, loop, place);
  const ForwardWeights<Policy, Tile> weights(loop, place);
  Recorder padding(loop, place, place.padding());
  for (int time = place.steps; time < loop.layer.steps; ++time) {
    padding.write_hidden(0, 0);
  }
  Recorder recorder(loop, place, place.walk(loop.layer, false));
  const RecurrentState<const float>& initial = loop.inputs.initial;
  float carry[2];
  for (int k = 0; k < 2; ++k) {
    carry[k] = place.read_state(Policy::kCarryIsHidden ? initial.hidden : initial.cell, k);
  }
  Pair hidden = pack(place.read_state(initial.hidden, 0), place.read_state(initial.hidden, 1));
  StateExchange<Tile> exchange(shared.inbox, crews, place);
  exchange.broadcast(0, place, hidden);
  exchange.post();

  for (int step = 0; step < place.steps; ++step) {
    const int time = loop.layer.time(place.direction, step, place.steps);
    const bool active[2] = {time < place.lengths[0], time < place.lengths[1]};
    const Pair active_bits = mask_of(active);
    Pair projected[4];
    stream.read(projected, step);
    float inputs[2][Policy::kGates];
    for (int gate = 0; gate < Policy::kGates; ++gate) {
      inputs[0][gate] = weights.input(gate, unpack(projected[gate], 0));
      inputs[1][gate] = weights.input(gate, unpack(projected[gate], 1));
    }

    float recurrent[2][Policy::kGates];
    exchange.receive(step, [&](int group, const uint4* state) {
      weights.multiply(recurrent, state, place.lane);
      shared.shares.put(group, recurrent);
    });
    shared.shares.total(recurrent, place);
    const ops::CellStep next[2] = {
        Policy::template forward<FastMath>(inputs[0], recurrent[0], carry[0]),
        Policy::template forward<FastMath>(inputs[1], recurrent[1], carry[1])};
    const Pair before = hidden;
    hidden = (pack(next[0].hidden, next[1].hidden) & active_bits) | (before & ~active_bits);
    exchange.broadcast(step + 1, place, hidden);
    exchange.post();

    recorder.write_hidden(before & active_bits, hidden & active_bits);
    recorder.write_cells(next, {carry[0], carry[1]});
    for (int k = 0; k < 2; ++k) {
      carry[k] = active[k] ? next[k].carry : carry[k];
    }
    stream.fetch(step + kPrefetchDepth);
  }

  for (int k = 0; k < 2; ++k) {
    place.write_state(loop.outputs.final.hidden, k,
                      Policy::kCarryIsHidden ? carry[k] : unpack(hidden, k));
    place.write_state(loop.outputs.final.cell, k, carry[k]);
  }
  exchange.wait(place.steps);
  exchange.close();
}

template <class Policy, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    recurrent_forward_cluster_kernel(const __grid_constant__ Wave<ops::ForwardLoop> wave) {
  run_forward<Policy, Tile>(wave.loop, wave.crews, 0);
}

template <class Policy, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    recurrent_forward_grid_kernel(const __grid_constant__ Wave<ops::ForwardLoop> wave) {
  run_forward<Policy, Tile>(wave.loop, wave.crews, wave.first_crew);
}

}  // namespace

void persistent_forward_loop(const Context& context, const Crews& crews,
                             const ops::ForwardLoop& loop) {
  ops::with_cell(loop.layer.cell, [&](auto policy) {
    with_tiling(crews.row, [&](auto row) {
      using Policy = decltype(policy);
      using Chosen = Tile<decltype(row)::value>;
      const auto start = launch_waves<Chosen, ForwardShared<Policy, Chosen>, ops::ForwardLoop>;
      if constexpr (Chosen::kInGrid) {
        start(context, recurrent_forward_grid_kernel<Policy, Chosen>, crews, loop);
      } else {
        start(context, recurrent_forward_cluster_kernel<Policy, Chosen>, crews, loop);
      }
    });
  });
}

}  // namespace ocd::cuda
