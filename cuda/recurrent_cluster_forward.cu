// The forward time loop of an LSTM or GRU layer as one persistent kernel.
#include "cuda/recurrent_cluster.cuh"

namespace ocd::cuda {
namespace {

/// The recurrent weights of a warp's 8 units, held in registers as the A operands of `mma`, in
/// slabs of 16 columns. An operand stacks two gates. A GRU's third gate has no partner, so its
/// operands stack two slabs instead; each is multiplied twice, and half of each product is ignored.
template <class Policy, class Tile>
class ForwardWeights {
  static constexpr int kGates = Policy::kGates;
  static constexpr int kSlabs = Tile::kWidth / 16;

  static __device__ constexpr bool is_lone(int gate) { return kGates == 3 && gate == 2; }

  /// Which half of which operand holds a slab of a gate.
  static __device__ constexpr int half_of(int gate, int slab) {
    return (is_lone(gate) ? slab : gate) % 2;
  }
  static __device__ constexpr int operand_of(int gate, int slab) {
    return gate / 2 * kSlabs + (is_lone(gate) ? slab / 2 : slab);
  }

 public:
  __device__ ForwardWeights(const ops::ForwardLoop& loop, const Place<Tile>& place) {
    const int hidden = static_cast<int>(loop.layer.hidden);
    const RecurrentWeights& weights = loop.inputs.weights;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const int row = (place.direction * kGates + gate) * hidden + (place.real ? place.unit : 0);
      const auto* const pairs =
          reinterpret_cast<const Pair*>(bf16_data(weights.recurrent) + row * hidden);
#pragma unroll
      for (int eighth = 0; eighth < 2 * kSlabs; ++eighth) {
        operands_[operand_of(gate, eighth / 2)][half_of(gate, eighth / 2) + eighth % 2 * 2] =
            8 * eighth < hidden ? pairs[4 * eighth + place.pair] : 0;
      }
      input_bias_[gate] = weights.input_bias.data[row];
      recurrent_bias_[gate] =
          weights.recurrent_bias.data[row] + (is_lone(gate) ? 0 : input_bias_[gate]);
    }
  }

  /// Only a GRU's third gate keeps its two sides apart. The others have one bias, on the other
  /// side.
  __device__ float input(int gate, float projected) const {
    return is_lone(gate) ? projected + input_bias_[gate] : projected;
  }

  /// gates[k] = bias + weights * hidden for the thread's sequence k. `hidden` has 16 bytes a unit.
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
      load_transposed(state, hidden + 16 * slab + lane);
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

/// Gives every block of the cluster the thread's hidden state. A unit's four lanes first pool their
/// sequences, so that each message is 16 bytes, and then divide the receivers.
template <class Tile>
__device__ void broadcast(Mailbox<Tile::kBlocks, Tile::kWidth>& mailbox, int round,
                          const Place<Tile>& place, Pair hidden) {
  if constexpr (Tile::kBlocks == 1) {
    reinterpret_cast<Pair*>(mailbox.slots[round & 1])[threadIdx.x] = hidden;
  } else {
    const uint4 unit{__shfl_sync(kAllLanes, hidden, 0, 4), __shfl_sync(kAllLanes, hidden, 1, 4),
                     __shfl_sync(kAllLanes, hidden, 2, 4), __shfl_sync(kAllLanes, hidden, 3, 4)};
#pragma unroll
    for (int first = 0; first < Tile::kBlocks; first += 4) {
      if (first + 4 <= Tile::kBlocks || first + place.pair < Tile::kBlocks) {
        mailbox.send(round, first + place.pair, place.unit, unit);
      }
    }
  }
}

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

// recurrent_cluster.cuh says who owns what. A thread keeps up to width / 2 registers of weights.
// Shared memory holds two copies of the cluster's hidden state, 16 bytes a unit each, and the input
// ring.
//
// The loop's only synchronisation is the mailbox. Every warp needs the whole state and adds to the
// next one, so a message of round r + 2 follows every warp's reading of round r, as it requires.
// The critical path is receive, multiply, cell, send; all global traffic follows the send.
template <class Policy, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    recurrent_forward_cluster_kernel(const __grid_constant__ ops::ForwardLoop loop) {
  __shared__ Mailbox<Tile::kBlocks, Tile::kWidth> mailbox;
  __shared__ typename InputStream<Policy, Tile>::Ring ring;

  const Place<Tile> place(loop.layer, loop.inputs.lengths);
  InputStream<Policy, Tile> stream(ring, loop, place);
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
  mailbox.open();
  broadcast(mailbox, 0, place, hidden);

  for (int step = 0; step < place.steps; ++step) {
    const int time = loop.layer.time(place.direction, step, place.steps);
    const bool active[2] = {time < place.lengths[0], time < place.lengths[1]};
    const Pair active_bits = (active[0] ? 0xffffU : 0) | (active[1] ? 0xffff0000U : 0);
    Pair projected[4];
    stream.read(projected, step);
    float inputs[2][Policy::kGates];
    for (int gate = 0; gate < Policy::kGates; ++gate) {
      inputs[0][gate] = weights.input(gate, unpack(projected[gate], 0));
      inputs[1][gate] = weights.input(gate, unpack(projected[gate], 1));
    }

    float recurrent[2][Policy::kGates];
    weights.multiply(recurrent, mailbox.receive(step), place.lane);
    const ops::CellStep next[2] = {
        Policy::template forward<FastMath>(inputs[0], recurrent[0], carry[0]),
        Policy::template forward<FastMath>(inputs[1], recurrent[1], carry[1])};
    const Pair before = hidden;
    hidden = (pack(next[0].hidden, next[1].hidden) & active_bits) | (before & ~active_bits);
    broadcast(mailbox, step + 1, place, hidden);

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
  mailbox.receive(place.steps);
  mailbox.close();
}

}  // namespace

void cluster_forward_loop(const Context& context, std::size_t tiling,
                          const ops::ForwardLoop& loop) {
  ops::with_cell(loop.layer.cell, [&](auto policy) {
    with_tiling(tiling, [&](auto row) {
      using Chosen = Tile<decltype(row)::value>;
      launch(context, recurrent_forward_cluster_kernel<decltype(policy), Chosen>,
             Chosen::grid(loop.layer), loop);
    });
  });
}

}  // namespace ocd::cuda
