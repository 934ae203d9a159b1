// The decoder's forward loop as one persistent kernel: cell, attention, projection and sampling.
#include "cuda/decoder_candidates.cuh"
#include "cuda/decoder_energies.cuh"
#include "cuda/decoder_expert.cuh"
#include "ops/cell_rows.hpp"

namespace ocd::cuda {
namespace {

using ops::Lstm;

/// The first warps carry a step's chain of latencies. From this one on, they prepare its choices.
constexpr int kFirstSpareWarp = kMaxSequences;
static_assert(kFirstSpareWarp + kMaxSequences <= kProductWarps);

template <Storage Where>
struct ForwardPlan {
  static constexpr bool kStreams = Where == Storage::streamed;

  DecoderSplit split;
  int vocabulary;
  Divisor tokens;      ///< A block's share of the vocabulary,
  Divisor query_rows;  ///< and of the query.
  int score_pitch;
  Vectors state;
  Vectors weights;
  ProductIn<Where, RegisterProduct> gates;  ///< The block's gates, then its tokens' scores.
  SharedProduct queries;
  ProductIn<Where, SharedProduct> contexts;  ///< Each sequence's own values, one below the other.
  Energies energies;
  ClusterExpert expert;
  Shared<float> table;           ///< [V, the block's gates], with the bias, if on the chip.
  Shared<float> perturbations;   ///< [sequences, tokens]
  Shared<Candidate> candidates;  ///< [kMaxBlocks, kMaxSequences]
  Shared<Parts> partial_scores;  ///< [the scorer's frames]
  Shared<float> scores;          ///< [sequences, frames]
  Channel candidate_channel;
  Channel hidden_channel;
  Channel query_channel;
  Channel score_channel;
  Channel context_channel;
  int shared_bytes;

  ForwardPlan(SharedLayout& layout, const ops::DecoderLoop& loop, const DecoderSplit& how,
              const ops::FusedExpert& given_expert)
      : split(how),
        vocabulary(static_cast<int>(loop.output.shape[0])),
        tokens(ops::ceil_div(vocabulary, split.blocks)),
        query_rows(split.attention_width / split.blocks),
        score_pitch(static_cast<int>(ops::round_up(split.frames, 4))),
        state(layout, split.sequences, split.value_width + split.hidden, RegisterProduct::kPadding),
        weights(layout, split.sequences, split.frames),
        gates(layout, gate_rows() + tokens, state),
        queries(layout, query_rows, hidden_part()),
        contexts(layout, Index{split.sequences} * split.columns, weights),
        energies(layout, loop, split),
        expert(layout, given_expert, split.sequences, vocabulary),
        table(layout.take<float>(kStreams ? 0 : Index{vocabulary} * gate_rows())),
        perturbations(layout.take<float>(Index{split.sequences} * tokens)),
        candidates(layout.take<Candidate>(Index{kMaxBlocks} * kMaxSequences)),
        partial_scores(layout.take<Parts>(ops::round_up(split.scorer_frames, kWarp))),
        scores(layout.take<float>(Index{split.sequences} * score_pitch)),
        candidate_channel(layout),
        hidden_channel(layout),
        query_channel(layout),
        score_channel(layout),
        context_channel(layout),
        shared_bytes(static_cast<int>(layout.bytes())) {}

  bool fits() const { return gates.fits(); }
  Index streamed_chunks() const { return gates.streamed_chunks() + contexts.streamed_chunks(); }

  OCD_HOST_DEVICE int gate_rows() const { return Lstm::kGates * split.units; }

  Vectors hidden_part() const {
    Vectors hidden = state;
    hidden.values.offset += split.value_width * static_cast<int>(sizeof(Bf16));
    hidden.width = split.hidden;
    return hidden;
  }
};

template <Storage Where>
struct ForwardParameters {
  ForwardPlan<Where> plan;
  ops::DecoderLoop loop;
  ops::Chooser chooser;
};

/// The phases of a step, as one thread runs them. Only a `Mixed` roll-in has an expert.
template <Storage Where, bool Mixed>
class ForwardStep : ClusterStep {
  static constexpr bool kStreams = ForwardPlan<Where>::kStreams;

 public:
  __device__ ForwardStep(const ForwardParameters<Where>& parameters, const DecoderPlace& place)
      : ClusterStep(parameters.plan.split, place),
        plan_(parameters.plan),
        loop_(parameters.loop),
        chooser_(parameters.chooser),
        steps_(place.steps[lane_index() % kMaxSequences]) {}

  __device__ void load(RegisterProduct::Matrix& matrix) const {
    if constexpr (!kStreams) {
      plan_.gates.load(warp_, matrix, state_weights());
      plan_.contexts.load(warp_, values());
      for (int i = static_cast<int>(threadIdx.x); i < plan_.vocabulary * plan_.gate_rows();
           i += kProductThreads) {
        plan_.table[i] = embedded(i / plan_.gate_rows(), i % plan_.gate_rows());
      }
    }
    const auto query_row = [&](int row) {
      return Line{
          bf16_data(loop_.query) + (split_.block() * plan_.query_rows + row) * split_.hidden,
          split_.hidden};
    };
    plan_.queries.load(warp_, by_rows(query_row));
    plan_.energies.load(warp_, loop_.memory, place_);
    if constexpr (Mixed) {
      plan_.expert.load(warp_, split_, place_);
    }
  }

  /// One thread calls this.
  __device__ void open() const {
    int frames = 0;
    for (int sequence = 0; sequence < split_.sequences; ++sequence) {
      frames += place_.sent_frames(sequence);
    }
    plan_.energies.previous()[0] = 1;
    plan_.candidate_channel.open(split_.blocks * split_.sequences * sizeof(Candidate));
    plan_.hidden_channel.open(split_.sequences * split_.hidden * sizeof(Bf16));
    plan_.query_channel.open(split_.attention_width * sizeof(float));
    plan_.score_channel.open(frames * sizeof(float));
    plan_.context_channel.open(split_.sequences * split_.value_width * sizeof(Bf16));
  }

  __device__ void multiply_state(const RegisterProduct::Matrix& matrix) const {
    if constexpr (kStreams) {
      plan_.gates.multiply(warp_, state_weights());
    } else {
      plan_.gates.multiply(warp_, matrix);
    }
    __syncthreads();
  }

  /// A warp for each sequence finds the best of the block's tokens for the step before this one.
  __device__ void propose(int step) const {
    const int sequence = warp_;
    if (sequence >= split_.sequences) {
      return;
    }
    const int count = ops::min<int>(plan_.tokens, plan_.vocabulary - first_token());
    const auto score = [&](int k) { return plan_.gates.result(sequence, plan_.gate_rows() + k); };
    Candidate best = 0;
#pragma unroll 1
    for (int k = lane_index(); k < count; k += kWarp) {
      best =
          ops::max(best, make_candidate(score(k) + plan_.perturbations[sequence * plan_.tokens + k],
                                        first_token() + k));
    }
    best = best_of_lanes(best);
    if (lane_index() < split_.blocks) {
      plan_.candidate_channel.send(
          lane_index(), &plan_.candidates[split_.block() * kMaxSequences + sequence], best);
    }
#pragma unroll 1
    for (int k = lane_index(); k < count && records(sequence); k += kWarp) {
      *entry(loop_.scores, step - 1, sequence, first_token() + k) = to_bf16(score(k));
    }
  }

  /// Every warp picks the same tokens, lane l that of sequence l % 8. Returns whether any goes on.
  __device__ bool decide(int step) {
    plan_.candidate_channel.receive(step);
    const int sequence = lane_index() % kMaxSequences;
    Candidate best = 0;
#pragma unroll
    for (int k = 0; k < kMaxBlocks * kMaxSequences; k += kWarp) {
      best = ops::max(best, plan_.candidates[k + lane_index()]);
    }
    best = ops::max(best, __shfl_xor_sync(kAllLanes, best, kMaxSequences));
    best = ops::max(best, __shfl_xor_sync(kAllLanes, best, 2 * kMaxSequences));
    token_ = is_active(sequence) ? static_cast<Token>(~best) : ops::kEndToken;
    if (is_active(sequence)) {
      if (split_.block() == 0 &&
          static_cast<int>(threadIdx.x) == kProductThreads - kWarp + sequence) {
        chooser_.record(place_.first_row + sequence, step - 1, token_);
      }
      steps_ = token_ == ops::kEndToken ? step : steps_;
    }
    active_ = __ballot_sync(kAllLanes, step < steps_);
    return active_ != 0;
  }

  /// A thread keeps the carry of one unit of one sequence.
  __device__ void advance_cell(int step) {
    for_each_in_warps(warp_, split_.sequences * split_.units, [&](int index, bool real) {
      const auto [sequence, unit] = split_.units.divide(real ? index : 0);
      const Token token = __shfl_sync(kAllLanes, token_, sequence);
      float input[Lstm::kGates];
      float recurrent[Lstm::kGates];
      for (int gate = 0; gate < Lstm::kGates; ++gate) {
        const int row = gate * split_.units + unit;
        input[gate] =
            kStreams ? embedded(token, row) : plan_.table[token * plan_.gate_rows() + row];
        recurrent[gate] = plan_.gates.result(sequence, row);
      }
      const ops::CellStep next = Lstm::forward<FastMath>(input, recurrent, carry_);
      const int column = split_.block() * split_.units + unit;
      plan_.hidden_channel.publish(plan_.state.at(sequence, split_.value_width + column),
                                   next.hidden, real ? split_.everyone() : Receivers{});
      carry_ = next.carry;
      if (real && records(sequence)) {
        *entry(loop_.states, step + 1, sequence, split_.value_width + column) =
            to_bf16(next.hidden);
        *entry(loop_.carries, step + 1, sequence, column) = next.carry;
        Bf16* const saved = entry(loop_.saved, step, sequence, column);
        for (int k = 0; k < ops::kSavedPerUnit; ++k) {
          saved[k * split_.hidden] = to_bf16(next.saved[k]);
        }
      }
    });
  }

  /// A spare warp for each sequence does this while the hidden state is on its way.
  __device__ void brief_expert(int step) const {
    if (const int sequence = warp_ - kFirstSpareWarp; sequence >= 0 && is_active(sequence)) {
      if (step > 0) {
        plan_.expert.append(sequence, __shfl_sync(kAllLanes, token_, sequence));
      }
      plan_.expert.draw_turn(sequence, chooser_, place_.first_row + sequence, step);
    }
  }

  __device__ void make_queries(int step) const {
    plan_.hidden_channel.receive(step);
    plan_.queries.multiply(warp_);
    __syncthreads();
    for_each_in_warps(warp_, split_.sequences * plan_.query_rows, [&](int index, bool real) {
      const auto [sequence, row] = plan_.query_rows.divide(real ? index : 0);
      const float query = plan_.queries.result(sequence, row);
      const int column = split_.block() * plan_.query_rows + row;
      plan_.query_channel.publish(plan_.energies.query() + column, query,
                                  real ? split_.scorers_of(sequence) : Receivers{});
      if (real && records(sequence)) {
        *entry(loop_.queries, step, sequence, column) = query;
      }
    });
  }

  __device__ void score_frames(int step) const {
    if (!place_.scores) {
      return;
    }
    plan_.query_channel.receive(step);
    const Energies& energies = plan_.energies;
    energies.for_each_job(warp_, place_, [&](const Energies::Job& job) {
      float sums[2] = {};
#pragma unroll 2
      for (int slab = job.first_slab; slab < job.end_slab; ++slab) {
        Energies::Tile tile;
        energies.compute(tile, job, slab);
        const float4 scorer = energies.scorer(slab);
        for (int k = 0; k < 2; ++k) {
          sums[k] += dot({tile[k][0], tile[k][1], tile[k][2], tile[k][3]}, scorer);
        }
      }
      const float top = reduce_lanes(sums[0], Sum{}, 4);
      const float bottom = reduce_lanes(sums[1], Sum{}, 4);
      if (const int k = lane_index() % 4; k < 2) {
        plan_.partial_scores[job.frame + 8 * k].of[job.split] = k == 0 ? top : bottom;
      }
    });
    __syncthreads();
    for_each_in_warps(warp_, place_.frames, [&](int frame, bool real) {
      const float score = place_.first_frame + frame < place_.lengths[place_.sequence]
                              ? plan_.partial_scores[frame].sum()
                              : -ops::kInfinity;
      plan_.score_channel.publish(
          &plan_.scores[place_.sequence * plan_.score_pitch + place_.first_frame + frame], score,
          real ? split_.everyone() : Receivers{});
    });
  }

  /// A warp for each sequence takes its softmax. The spare warps draw the step's noise meanwhile.
  __device__ void weigh_frames(int step) const {
    const int sequence = warp_;
    if (warp_ >= kFirstSpareWarp) {
      perturb(step);
    }
    plan_.score_channel.receive(step);
    if (sequence >= split_.sequences) {
      return;
    }
    const int length = place_.lengths[sequence];
    const auto scores = [&](int first) {
      return quad_at(plan_.scores.data(), sequence * plan_.score_pitch + first);
    };
    float highest = -ops::kInfinity;
    for_each_quad(length, [&](int first) {
      const auto [s0, s1, s2, s3] = scores(first);
      highest = fmaxf(highest, fmaxf(fmaxf(s0, s1), fmaxf(s2, s3)));
    });
    highest = from_ordered(__reduce_max_sync(kAllLanes, to_ordered(highest)));
    const auto exponentials = [&](int first, float factor) {
      const auto [s0, s1, s2, s3] = scores(first);
      const auto one = [&](float score) { return factor * shifted_exp(score, highest); };
      return float4{one(s0), one(s1), one(s2), one(s3)};
    };
    float total = 0;
    for_each_quad(length, [&](int first) { total += dot(exponentials(first, 1), {1, 1, 1, 1}); });
    const float inverse = __fdividef(1, reduce_lanes(total, Sum{}));
    for_each_quad(length, [&](int first) {
      const float4 weights = exponentials(first, inverse);
      *reinterpret_cast<uint2*>(plan_.weights.at(sequence, first)) = {pack(weights.x, weights.y),
                                                                      pack(weights.z, weights.w)};
      if (sequence == place_.sequence) {
        quad_at(plan_.energies.previous(), first) = weights;
      }
    });
  }

  __device__ void make_contexts(int step) const {
    if constexpr (kStreams) {
      plan_.contexts.multiply(warp_, values());
    } else {
      plan_.contexts.multiply(warp_);
    }
    __syncthreads();
    for_each_in_warps(warp_, split_.sequences * split_.columns, [&](int index, bool real) {
      const auto [sequence, row] = split_.columns.divide(real ? index : 0);
      const float context = plan_.contexts.result(sequence, real ? index : 0);
      const int column = split_.block() * split_.columns + row;
      plan_.context_channel.publish(plan_.state.at(sequence, column), context,
                                    real ? split_.everyone() : Receivers{});
      if (real && records(sequence)) {
        *entry(loop_.states, step + 1, sequence, column) = to_bf16(context);
      }
    });
    if (place_.scores && place_.part == 0 && records(place_.sequence)) {
      float* const kept = entry(loop_.weights, step + 1, place_.sequence, 0);
      for_each_from_last(place_.lengths[place_.sequence],
                         [&](int frame) { kept[frame] = plan_.energies.previous()[frame]; });
    }
    plan_.context_channel.receive(step);
  }

 private:
  __device__ int first_token() const { return split_.block() * plan_.tokens; }

  /// One of the block's gates, among all.
  __device__ int gate_row(int row) const {
    const auto [gate, unit] = split_.units.divide(row);
    return gate * split_.hidden + split_.block() * split_.units + unit;
  }

  __device__ float embedded(Token token, int row) const {
    return loop_.table[token].data[gate_row(row)] + loop_.bias[gate_row(row)];
  }

  /// The matrices of `gates`,
  __device__ auto state_weights() const {
    return by_rows([this](int row) {
      const Index token = ops::min(first_token() + row - plan_.gate_rows(), plan_.vocabulary - 1);
      return Line{row < plan_.gate_rows()
                      ? bf16_data(loop_.recurrent) + gate_row(row) * plan_.state.width
                      : bf16_data(loop_.output) + token * plan_.state.width,
                  plan_.state.width};
    });
  }

  /// and of `contexts`.
  __device__ auto values() const {
    const auto value_column = [this](int row) {
      const auto [sequence, column] = split_.columns.divide(row);
      const Index first = Index{place_.examples[sequence]} * split_.frames * split_.value_width;
      return Line{bf16_data(loop_.memory.values) + first + split_.block() * split_.columns + column,
                  place_.lengths[sequence]};
    };
    return by_columns(value_column, [this](int frame) { return frame * split_.value_width; });
  }

  /// Until `decide` has run, these speak of the step before.
  __device__ bool is_active(int sequence) const { return (active_ >> sequence & 1) != 0; }
  __device__ bool records(int sequence) const { return loop_.keeps_history && is_active(sequence); }

  __device__ bool expert_leads(int sequence) const { return Mixed && plan_.expert.leads(sequence); }

  __device__ void perturb(int step) const {
    if (const int sequence = warp_ - kFirstSpareWarp;
        is_active(sequence) && expert_leads(sequence)) {
      plan_.expert.steer(sequence, step, &plan_.perturbations[sequence * plan_.tokens],
                         first_token(), plan_.tokens);
    }
    constexpr int kFirst = kFirstSpareWarp * kWarp;
    for (int i = static_cast<int>(threadIdx.x) - kFirst; i < split_.sequences * plan_.tokens;
         i += kProductThreads - kFirst) {
      if (const auto [sequence, k] = plan_.tokens.divide(i);
          is_active(sequence) && !expert_leads(sequence)) {
        plan_.perturbations[i] =
            chooser_.perturbation(place_.first_row + sequence, step, first_token() + k);
      }
    }
  }

  const ForwardPlan<Where>& plan_;
  const ops::DecoderLoop& loop_;
  const ops::Chooser& chooser_;
  int steps_;  ///< The most that the lane's sequence will take.
  Token token_ = ops::kEndToken;
  unsigned active_ = 0;  ///< A bit for each sequence.
  float carry_ = 0;
};

// decoder_cluster.cuh says who owns what. On the chip, the recurrent and output weights stay in 64
// registers a thread, and the values and the table in shared memory; otherwise those four are
// streamed. The keys and all else always stay in shared memory. One product gives both a step's
// gates and the scores of the step before, whose token the cell needs only as a row of the table.
//
// A step has five exchanges, each into a single buffer. A block sends its candidates after a
// barrier that follows all its reads of the state and of the last step's buffers, and every later
// send waits on every block's candidates. In turn its contexts follow a barrier after it has read
// the candidates. So nothing is overwritten before it has been read.
template <Storage Where, bool Mixed>
__global__ void __launch_bounds__(kProductThreads, 1)
    decoder_forward_cluster_kernel(const __grid_constant__ ForwardParameters<Where> parameters) {
  const ForwardPlan<Where>& plan = parameters.plan;
  const DecoderPlace& place = take_place(plan.split, parameters.loop.memory,
                                         parameters.chooser.trajectory.steps, plan.shared_bytes);
  ForwardStep<Where, Mixed> phases(parameters, place);
  RegisterProduct::Matrix matrix;
  phases.load(matrix);
  if (threadIdx.x == 0) {
    phases.open();
  }
  cluster_sync();

  for (int step = 0;; ++step) {
    phases.multiply_state(matrix);
    phases.propose(step);
    if (!phases.decide(step)) {
      break;
    }
    phases.advance_cell(step);
    if constexpr (Mixed) {
      phases.brief_expert(step);
    }
    phases.make_queries(step);
    phases.score_frames(step);
    phases.weigh_frames(step);
    __syncthreads();
    phases.make_contexts(step);
  }
  cluster_sync();
}

template <Storage Where>
bool try_forward(const Context& context, const ops::DecoderLoop& loop, const ops::Chooser& chooser,
                 const ops::FusedExpert& expert) {
  const auto kernel = expert ? decoder_forward_cluster_kernel<Where, true>
                             : decoder_forward_cluster_kernel<Where, false>;
  const auto chosen = choose_plan<ForwardPlan<Where>>(context, kernel, loop, expert);
  if (chosen) {
    launch(context, kernel, chosen->grid, {chosen->plan, loop, chooser});
  }
  return chosen.has_value();
}

}  // namespace

bool cluster_decoder_forward(const Context& context, const ops::DecoderLoop& loop,
                             const ops::Chooser& chooser, const ops::FusedExpert& expert) {
  return try_forward<Storage::on_chip>(context, loop, chooser, expert) ||
         try_forward<Storage::streamed>(context, loop, chooser, expert);
}

}  // namespace ocd::cuda
