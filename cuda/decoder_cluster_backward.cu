// The decoder's backward loop as one persistent kernel. It carries only what the recurrence needs.
#include "cuda/decoder_energies.cuh"
#include "cuda/decoder_energy_gradients.cuh"
#include "cuda/rows.cuh"
#include "ops/cell_rows.hpp"

namespace ocd::cuda {
namespace {

using ops::Lstm;

template <Storage Where>
struct BackwardPlan {
  DecoderSplit split;
  int frame_pitch;
  /// 4 more than a multiple of 16, which spreads a fragment's 8 frames and 4 even taps over all the
  /// banks.
  int tap_pitch;
  Vectors d_gates;
  Vectors d_context;  ///< Of the scorer's sequence.
  Vectors d_queries;  ///< Each scorer's part, side by side. The product adds them up.
  ProductIn<Where, RegisterProduct>
      to_state;  ///< The block's columns of the context, then its units.
  ProductIn<Where, SharedProduct> to_weights;
  SharedProduct to_hidden;
  Energies energies;
  Shared<uint4> filter;      ///< B operands from columns to taps.
  Shared<float> weights;     ///< [frames]
  Shared<float> d_weights;   ///< [kMaxScorers, frames]: each scorer's part.
  Shared<float> d_previous;  ///< [frames]: this scorer's part of the next `d_weights`.
  /// [splits, taps, the scorer's frames], with at least kMaxTaps zeros round each row.
  Shared<float> d_taps;
  Shared<float> partial_queries;  ///< [tiles, A]
  Channel gate_channel;
  Channel context_channel;
  Channel weight_channel;
  Channel query_channel;
  int shared_bytes;

  BackwardPlan(SharedLayout& layout, const ops::DecoderLoop& loop, const DecoderSplit& how)
      : split(how),
        frame_pitch(static_cast<int>(ops::round_up(split.frames, kFrameTile))),
        tap_pitch(split.scorer_frames + kMaxTaps + 4),
        d_gates(layout, split.sequences, Index{Lstm::kGates} * split.hidden,
                RegisterProduct::kPadding),
        d_context(layout, 1, split.value_width),
        d_queries(layout, split.sequences, Index{split.scorers} * split.attention_width),
        to_state(layout, split.columns + split.units, d_gates),
        to_weights(layout, split.scorer_frames, d_context),
        to_hidden(layout, split.units, d_queries),
        energies(layout, loop, split),
        filter(layout.take<uint4>(Index{energies.slabs()} * kWarp)),
        weights(layout.take<float>(frame_pitch)),
        d_weights(layout.take<float>(Index{kMaxScorers} * frame_pitch)),
        d_previous(layout.take<float>(frame_pitch)),
        d_taps(layout.take<float>(
            energies.taps() > 0 ? (energies.splits() * tap_pitch + 1) * kMaxTaps : 0)),
        partial_queries(
            layout.take<float>(Index{split.scorer_frames} / kFrameTile * split.attention_width)),
        gate_channel(layout),
        context_channel(layout),
        weight_channel(layout),
        query_channel(layout),
        shared_bytes(static_cast<int>(layout.bytes())) {}

  bool fits() const { return to_state.fits(); }
  Index streamed_chunks() const {
    return to_state.streamed_chunks() + to_weights.streamed_chunks();
  }

  /// Tap 0 of a frame. The others follow at the pitch.
  __device__ float* taps_of(int of_split, int frame) const {
    return &d_taps[of_split * kMaxTaps * tap_pitch + kMaxTaps + frame];
  }
};

template <Storage Where>
struct BackwardParameters {
  BackwardPlan<Where> plan;
  ops::DecoderLoop loop;
  View<const std::int32_t, 1> steps;
  ops::DecoderLoopGradients to;  ///< `scratch` gets the gradients of the attention's scores.
};

/// Sums each of four values over the 8 rows of a fragment. Rows 2 k and 2 k + 1 get sum k.
__device__ float sum_fragment_rows(const float (&values)[4]) {
  const auto fold = [](float low, float high, int distance) {
    const bool upper = (lane_index() & distance) != 0;
    return (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, distance);
  };
  const float sum = fold(fold(values[0], values[2], 16), fold(values[1], values[3], 16), 8);
  return sum + __shfl_xor_sync(kAllLanes, sum, 4);
}

/// The phases of a step, as one thread runs them. `round` counts steps from the last.
template <Storage Where>
class BackwardStep : ClusterStep {
  static constexpr bool kStreams = Where == Storage::streamed;

 public:
  __device__ BackwardStep(const BackwardParameters<Where>& parameters, const DecoderPlace& place)
      : ClusterStep(parameters.plan.split, place),
        plan_(parameters.plan),
        loop_(parameters.loop),
        to_(parameters.to) {}

  __device__ void load(RegisterProduct::Matrix& matrix) const {
    if constexpr (!kStreams) {
      plan_.to_state.load(warp_, matrix, state_weights());
      plan_.to_weights.load(warp_, values());
    }
    const auto query_column = [&](int unit) {
      return Line{bf16_data(loop_.query) + first_unit() + unit, plan_.d_queries.width};
    };
    const auto query_offset = [&](int column) {
      return column % split_.attention_width * split_.hidden;
    };
    plan_.to_hidden.load(warp_, by_columns(query_column, query_offset));

    plan_.energies.load(warp_, loop_.memory, place_);
    for (int slab = warp_; slab < plan_.energies.slabs(); slab += kProductWarps) {
      const auto operand = [&](int later_taps, int later_columns) {
        return plan_.energies.filter_pair(loop_.memory, lane_index() / 4 + later_taps,
                                          16 * slab + lane_index() % 4 * 4 + later_columns, false);
      };
      plan_.filter[slab * kWarp + lane_index()] = {operand(0, 0), operand(0, 2), operand(8, 0),
                                                   operand(8, 2)};
    }
  }

  /// One thread calls this.
  __device__ void open() const {
    plan_.gate_channel.open(split_.sequences * plan_.d_gates.width * sizeof(Bf16));
    plan_.context_channel.open(split_.value_width * sizeof(Bf16));
    plan_.weight_channel.open(split_.scorers * place_.sent_frames(place_.sequence) * sizeof(float));
    plan_.query_channel.open(split_.sequences * plan_.d_queries.width * sizeof(Bf16));
  }

  /// Starts all of a step's reads from global memory. Until its own last step, a sequence reads
  /// nothing, and the zeros that it has instead give it zero gradients.
  __device__ void prefetch(int step) {
    const auto [column_sequence, column] = split_.columns.divide(static_cast<int>(threadIdx.x));
    if (takes(column_sequence, step)) {
      d_context_ =
          *entry(to_.states, step, column_sequence, split_.block() * split_.columns + column);
    }
    if (const auto [sequence, unit] = my_unit(); takes(sequence, step)) {
      d_hidden_ = *entry(to_.states, step, sequence, split_.value_width + unit);
      carry_ = *entry(loop_.carries, step, sequence, unit);
      const Bf16* const saved = entry(loop_.saved, step, sequence, unit);
      for (int k = 0; k < ops::kSavedPerUnit; ++k) {
        saved_[k] = saved[k * split_.hidden];
      }
    }
    if (place_.scores && takes(place_.sequence, step)) {
      const auto fetch = [&](float* to, const float* from, int count) {
        for_each_from_last(count, [&](int i) { copy_async(to + i, from + i); });
      };
      const int length = place_.lengths[place_.sequence];
      fetch(plan_.weights.data(), entry(loop_.weights, step + 1, place_.sequence, 0), length);
      fetch(plan_.energies.previous(), entry(loop_.weights, step, place_.sequence, 0),
            plan_.energies.taps() > 0 ? length : 0);
      fetch(plan_.energies.query(), entry(loop_.queries, step, place_.sequence, 0),
            split_.attention_width);
    }
    commit_copies();
  }

  __device__ void send_contexts(const RegisterProduct::Matrix& matrix, int step) const {
    if constexpr (kStreams) {
      plan_.to_state.multiply(warp_, state_weights());
    } else {
      plan_.to_state.multiply(warp_, matrix);
    }
    __syncthreads();
    for_each_in_warps(warp_, split_.sequences * split_.columns, [&](int index, bool real) {
      const auto [sequence, row] = split_.columns.divide(real ? index : 0);
      const float d_context = d_context_ + plan_.to_state.result(sequence, row);
      const int column = split_.block() * split_.columns + row;
      plan_.context_channel.publish(plan_.d_context.at(0, column), d_context,
                                    real ? split_.scorers_of(sequence) : Receivers{});
      if (real && takes(sequence, step)) {
        *entry(to_.states, step, sequence, column) = d_context;
      }
    });
  }

  __device__ void share_weight_gradients(int round) const {
    plan_.context_channel.receive(round);
    if constexpr (kStreams) {
      plan_.to_weights.multiply(warp_, values());
    } else {
      plan_.to_weights.multiply(warp_);
    }
    await_copies<0>();
    __syncthreads();
    for_each_in_warps(warp_, place_.sent_frames(place_.sequence), [&](int frame, bool real) {
      const int own = frame - place_.first_frame;
      const float part = (real ? plan_.d_previous[frame] : 0) +
                         (own >= 0 && own < place_.frames ? plan_.to_weights.result(0, own) : 0);
      plan_.weight_channel.publish(&plan_.d_weights[place_.part * plan_.frame_pitch + frame], part,
                                   real ? split_.scorers_of(place_.sequence) : Receivers{});
    });
    plan_.weight_channel.receive(round);
  }

  __device__ void through_energies(int step) const {
    const Energies& energies = plan_.energies;
    const int length = place_.lengths[place_.sequence];
    energies.for_each_job(warp_, place_, [&](const Energies::Job& job) {
      const float mean = mean_d_weight(length);
      float d_scores[2];
      for (int k = 0; k < 2; ++k) {
        const int frame = place_.first_frame + job.frame + 8 * k;
        d_scores[k] = plan_.weights[frame] * (d_weight(frame) - mean);
        if (job.split == 0 && lane_index() % 4 == 0 && frame < length &&
            takes(place_.sequence, step)) {
          *entry(to_.scratch, step, place_.sequence, frame) = d_scores[k];
        }
      }
      float d_taps[2][4] = {};
      for (int slab = job.first_slab; slab < job.end_slab; ++slab) {
        through_slab(job, slab, d_scores, d_taps);
      }
      if (energies.taps() > 0) {
        float* const first =
            plan_.taps_of(job.split, job.frame) + lane_index() % 4 * 2 * plan_.tap_pitch;
#pragma unroll
        for (int k = 0; k < 8; ++k) {
          first[(k / 4 * 8 + k % 2) * plan_.tap_pitch + k % 4 / 2 * 8] = d_taps[k / 4][k % 4];
        }
      }
    });
    __syncthreads();
    for_each_in_warps(warp_, split_.attention_width, [&](int column, bool real) {
      float part = 0;
#pragma unroll 4
      for (int tile = 0; real && tile < Energies::tiles(place_); ++tile) {
        part += plan_.partial_queries[tile * split_.attention_width + column];
      }
      plan_.query_channel.publish(
          plan_.d_queries.at(place_.sequence, place_.part * split_.attention_width + column), part,
          real ? split_.everyone() : Receivers{});
    });
  }

  /// Frame t saw the weight of frame u through tap t - u + taps / 2. Only the next round needs
  /// this.
  __device__ void through_filter() const {
    const Energies& energies = plan_.energies;
    for_each_from_last(energies.taps() > 0 ? place_.frames + kMaxTaps - 1 : 0, [&](int i) {
      const int first = i - (kMaxTaps - 1);  // The frame, among the scorer's, of tap 0.
      float sum = 0;
#pragma unroll 1
      for (int split = 0; split < energies.splits(); ++split) {
        const float* const diagonal = plan_.taps_of(split, first);
#pragma unroll
        for (int tap = 0; tap < kMaxTaps; ++tap) {
          sum += diagonal[tap * (plan_.tap_pitch + 1)];
        }
      }
      if (const int u = place_.first_frame + first + energies.taps() / 2;
          u >= 0 && u < place_.lengths[place_.sequence]) {
        plan_.d_previous[u] = sum;
      }
    });
  }

  __device__ void through_cell(int step, int round) {
    plan_.query_channel.receive(round);
    plan_.to_hidden.multiply(warp_);
    write_queries(step);
    __syncthreads();
    for_each_in_warps(warp_, split_.sequences * split_.units, [&](int index, bool real) {
      const auto [sequence, row] = split_.units.divide(real ? index : 0);
      const float d_hidden = d_hidden_ + plan_.to_state.result(sequence, split_.columns + row) +
                             plan_.to_hidden.result(sequence, row);
      const auto saved = [&](int k) { return unpack(saved_[k], 0); };
      const auto gradient = Lstm::slopes<FastMath>({saved(0), saved(1), saved(2), saved(3)}, carry_)
                                .backward(d_hidden, d_carry_);
      d_carry_ = gradient.carry;
      const int unit = first_unit() + row;
#pragma unroll
      for (int gate = 0; gate < Lstm::kGates; ++gate) {
        plan_.gate_channel.publish(plan_.d_gates.at(sequence, gate * split_.hidden + unit),
                                   gradient.input[gate], real ? split_.everyone() : Receivers{});
      }
      if (real && takes(sequence, step)) {
        Bf16* const d_gates = entry(to_.gates, step, sequence, unit);
        for (int gate = 0; gate < Lstm::kGates; ++gate) {
          d_gates[gate * split_.hidden] = to_bf16(gradient.input[gate]);
        }
      }
    });
  }

 private:
  __device__ int first_unit() const { return split_.block() * split_.units; }

  /// The matrices of `to_state`,
  __device__ auto state_weights() const {
    const auto state_column = [this](int row) {
      const int column = row < split_.columns
                             ? split_.block() * split_.columns + row
                             : split_.value_width + first_unit() + row - split_.columns;
      return Line{bf16_data(loop_.recurrent) + column, plan_.d_gates.width};
    };
    return by_columns(state_column,
                      [this](int gate) { return gate * (split_.value_width + split_.hidden); });
  }

  /// and of `to_weights`.
  __device__ auto values() const {
    return by_rows([this](int row) {
      const int frame = place_.first_frame + row;
      const Index line = Index{place_.examples[place_.sequence]} * split_.frames + frame;
      const bool real = row < place_.frames && frame < place_.lengths[place_.sequence];
      return Line{bf16_data(loop_.memory.values) + line * split_.value_width,
                  real ? split_.value_width : 0};
    });
  }

  __device__ bool takes(int sequence, int step) const {
    return sequence < split_.sequences && step < place_.steps[sequence];
  }

  /// The thread's sequence, and its unit among all.
  __device__ Divisor::Result my_unit() const {
    const auto [sequence, row] = split_.units.divide(static_cast<int>(threadIdx.x));
    return {sequence, first_unit() + row};
  }

  __device__ float d_weight(int frame) const {
    float sum = 0;
#pragma unroll
    for (int part = 0; part < kMaxScorers; ++part) {
      sum += plan_.d_weights[part * plan_.frame_pitch + frame];
    }
    return sum;
  }

  /// Under the weights themselves. Each warp that needs it works it out, which spares a barrier.
  __device__ float mean_d_weight(int length) const {
    float sum = 0;
    for_each_quad(length, [&](int first) {
      const float4 weights = quad_at(plan_.weights.data(), first);
#pragma unroll
      for (int part = 0; part < kMaxScorers; ++part) {
        sum += dot(weights, quad_at(plan_.d_weights.data(), part * plan_.frame_pitch + first));
      }
    });
    return reduce_lanes(sum, Sum{});
  }

  __device__ void through_slab(const Energies::Job& job, int slab, const float (&d_scores)[2],
                               float (&d_taps)[2][4]) const {
    Energies::Tile tile;
    plan_.energies.compute(tile, job, slab);
    const auto [s0, s1, s2, s3] = plan_.energies.scorer(slab);
    const float scorer[] = {s0, s1, s2, s3};
    float d_query[4];
    for (int a = 0; a < 4; ++a) {
      for (int k = 0; k < 2; ++k) {
        tile[k][a] = d_scores[k] * scorer[a] * (1 - tile[k][a] * tile[k][a]);
      }
      d_query[a] = tile[0][a] + tile[1][a];
    }
    const float sum = sum_fragment_rows(d_query);
    if (const int lane = lane_index(); (lane & 4) == 0) {
      plan_.partial_queries[job.tile * split_.attention_width + 16 * slab + lane % 4 * 4 +
                            lane / 8] = sum;
    }
    if (plan_.energies.taps() > 0) {
      const Pair d_energies[] = {pack(tile[0][0], tile[0][1]), pack(tile[1][0], tile[1][1]),
                                 pack(tile[0][2], tile[0][3]), pack(tile[1][2], tile[1][3])};
      const uint4 filter = plan_.filter[slab * kWarp + lane_index()];
      mma(d_taps[0], d_energies, filter.x, filter.y);
      mma(d_taps[1], d_energies, filter.z, filter.w);
    }
  }

  /// A sequence's first scorer writes the sum of its scorers' parts.
  __device__ void write_queries(int step) const {
    if (!place_.scores || place_.part != 0 || !takes(place_.sequence, step)) {
      return;
    }
    for_each_from_last(split_.attention_width, [&](int column) {
      float sum = 0;
#pragma unroll 1
      for (int part = 0; part < split_.scorers; ++part) {
        sum +=
            unpack(*plan_.d_queries.at(place_.sequence, part * split_.attention_width + column), 0);
      }
      *entry(to_.queries, step, place_.sequence, column) = to_bf16(sum);
    });
  }

  const BackwardPlan<Where>& plan_;
  const ops::DecoderLoop& loop_;
  const ops::DecoderLoopGradients& to_;
  float d_context_ = 0;
  float d_hidden_ = 0;
  float d_carry_ = 0;
  float carry_ = 0;
  Pair saved_[ops::kSavedPerUnit] = {};
};

// decoder_cluster.cuh says who owns what. On the chip, the transposed recurrent weights stay in 64
// registers a thread and the values in shared memory; otherwise both are streamed. The keys and all
// else always stay in shared memory.
//
// A step has four exchanges, each into a single buffer. A block sends its gates after a barrier
// that follows its reads of the other three, and every later send waits on every block's gates. In
// turn it sends its contexts after a barrier that follows its reads of the gates, and the queries
// that the next gates need follow every block's contexts. So nothing is overwritten before it has
// been read.
template <Storage Where>
__global__ void __launch_bounds__(kProductThreads, 1)
    decoder_backward_cluster_kernel(const __grid_constant__ BackwardParameters<Where> parameters) {
  const BackwardPlan<Where>& plan = parameters.plan;
  const DecoderPlace& place =
      take_place(plan.split, parameters.loop.memory, parameters.steps, plan.shared_bytes);
  BackwardStep<Where> phases(parameters, place);
  RegisterProduct::Matrix matrix;
  phases.load(matrix);
  if (threadIdx.x == 0) {
    phases.open();
  }
  cluster_sync();

  int step = __reduce_max_sync(kAllLanes, place.steps[lane_index() % kMaxSequences]) - 1;
  if (step >= 0) {
    phases.prefetch(step);
  }
  for (int round = 0; step >= 0; ++round, --step) {
    phases.send_contexts(matrix, step);
    if (place.scores) {
      phases.share_weight_gradients(round);
      phases.through_energies(step);
      phases.through_filter();
    }
    phases.through_cell(step, round);
    if (step > 0) {
      phases.prefetch(step - 1);
    }
    plan.gate_channel.receive(round);
  }
  cluster_sync();
}

template <Storage Where>
bool try_backward(const Context& context, const ops::DecoderLoop& loop,
                  View<const std::int32_t, 1> steps, const ops::DecoderLoopGradients& to) {
  const auto kernel = decoder_backward_cluster_kernel<Where>;
  const auto chosen = choose_plan<BackwardPlan<Where>>(context, kernel, loop);
  if (!chosen) {
    return false;
  }
  const Backend backend(context);
  backend.clear(ops::bytes_of(to.gates));
  backend.clear(ops::bytes_of(to.queries));
  launch(context, kernel, chosen->grid, {chosen->plan, loop, steps, to});
  backend.for_each_row(to.keys.size(), SumEnergyGradients{loop, steps, to});
  return true;
}

}  // namespace

bool cluster_decoder_backward(const Context& context, const ops::DecoderLoop& loop,
                              View<const std::int32_t, 1> steps,
                              const ops::DecoderLoopGradients& to) {
  return try_backward<Storage::on_chip>(context, loop, steps, to) ||
         try_backward<Storage::streamed>(context, loop, steps, to);
}

}  // namespace ocd::cuda
