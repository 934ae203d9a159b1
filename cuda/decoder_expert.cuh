// The expert of a mixed roll-in, inside the persistent forward kernel.
//
// Every block sees every action, so each keeps its own copy of the oracle's rows and they need no
// exchange. A sequence's row belongs to one warp, and that warp's first lane alone touches it. The
// expert acts as a script does, through the perturbations: it rules out every other token.
#pragma once

#include "cuda/decoder_cluster.cuh"
#include "ops/edit_row.hpp"

namespace ocd::cuda {

class ClusterExpert {
 public:
  /// An absent expert takes no memory.
  ClusterExpert(SharedLayout& layout, const ops::FusedExpert& expert, int sequences, int vocabulary)
      : expert_(expert),
        vocabulary_(vocabulary),
        sequences_(expert ? sequences : 0),
        positions_(static_cast<int>(expert.references.tokens.shape[0])),
        words_(static_cast<int>(ops::ceil_div(positions_, ops::kWordCells))),
        set_size_(ops::min(vocabulary, positions_ + 1)),
        lengths_(layout.take<std::int32_t>(sequences_)),
        tokens_(layout.take<Token>(Index{sequences_} * positions_)),
        links_(layout.take<std::int32_t>(needs_links() ? Index{sequences_} * positions_ : 0)),
        rows_(layout.take<ops::EditWord>(Index{sequences_} * words_)),
        sets_(layout.take<Token>(Index{sequences_} * set_size_)),
        turns_(layout.take<Turn>(sequences_)) {}

  /// The whole block calls this. A barrier must follow.
  __device__ void load(int warp, const DecoderSplit& split, const DecoderPlace& place) const {
    if (const int row = place.first_row + warp; warp < sequences_ && row < split.batch) {
      const ops::Reference given(expert_.references, row);
      for (int position = lane_index(); position < given.length; position += kWarp) {
        tokens_[warp * positions_ + position] = given.tokens[position];
      }
      for (int word = lane_index(); word < words_; word += kWarp) {
        rows_[warp * words_ + word] = ops::EditWord::first();
      }
      if (lane_index() == 0) {
        lengths_[warp] = given.length;
      }
    }
    __syncthreads();
    for_each_from_last(needs_links() ? sequences_ * positions_ : 0, [&](int i) {
      if (const int sequence = i / positions_; i % positions_ < lengths_[sequence]) {
        links_[i] = reference(sequence).link(i % positions_);
      }
    });
  }

  /// The sequence's warp moves its row past an action.
  __device__ void append(int sequence, Token action) const {
    const ops::Reference gold = reference(sequence);
    ops::EditCarry carry = ops::kColumnZeroCarry;
#pragma unroll 1
    for (int word = 0; word < gold.words(); ++word) {
      const int position = word * ops::kWordCells + lane_index();
      const std::uint32_t matches =
          __ballot_sync(kAllLanes, position < gold.length && gold.tokens[position] == action);
      if (lane_index() == 0) {
        carry = ops::advance(rows_[sequence * words_ + word], matches, carry);
      }
    }
  }

  /// The sequence's warp draws whose turn a step is, as ChooseActions does. After a barrier,
  /// `leads` tells any thread.
  __device__ void draw_turn(int sequence, const ops::Chooser& chooser, int row, int step) const {
    if (lane_index() == 0) {
      const ops::RandomBits bits = chooser.random(row, ops::Purpose::expert)(step);
      turns_[sequence] = {chooser.cue(row, step) < 0 && ops::is_experts_turn(bits, chooser.noise),
                          bits.words[1]};
    }
  }

  __device__ bool leads(int sequence) const { return turns_[sequence].is_experts; }

  /// The sequence's warp writes the perturbations of `count` tokens from `first_token`: 0 for those
  /// that the expert may take, and minus infinity for the rest.
  __device__ void steer(int sequence, int step, float* perturbations, int first_token,
                        int count) const {
    for (int k = lane_index(); k < count; k += kWarp) {
      perturbations[k] = -ops::kInfinity;
    }
    const View<Token, 1> set(&sets_[sequence * set_size_], {set_size_});
    int members = 0;
    if (lane_index() == 0) {
      const ops::EditRow row{reference(sequence), {&rows_[sequence * words_], {words_}}, step};
      members = ops::find_targets(
                    row, {{vocabulary_, ops::kEndToken}, &links_[sequence * positions_], set})
                    .count;
    }
    // "bar.warp.sync" orders memory among the lanes, which a shuffle does not. They read the set
    // next, and overwrite each other's infinities.
    __syncwarp();
    members = __shfl_sync(kAllLanes, members, 0);
    const bool draws = expert_.choice != ops::Expert::likeliest;
    const int first = draws ? ops::to_below(turns_[sequence].draw, members) : 0;
    for (int i = first + lane_index(); i < (draws ? first + 1 : members); i += kWarp) {
      if (const int k = set[i] - first_token; k >= 0 && k < count) {
        perturbations[k] = 0;
      }
    }
  }

 private:
  struct Turn {
    bool is_experts;
    std::uint32_t draw;  ///< Picks among the optimal tokens.
  };

  OCD_HOST_DEVICE bool needs_links() const { return vocabulary_ > ops::kSmallVocabulary; }

  __device__ ops::Reference reference(int sequence) const {
    const View<const Token, 2> tokens(tokens_.data(), {sequences_, positions_});
    return {{tokens.transposed(), {lengths_.data(), {sequences_}}}, sequence};
  }

  ops::FusedExpert expert_;
  int vocabulary_;
  int sequences_;
  int positions_;  ///< The references' padded length.
  int words_;
  int set_size_;
  // Each of these has a line for each sequence.
  Shared<std::int32_t> lengths_;
  Shared<Token> tokens_;
  Shared<std::int32_t> links_;
  Shared<ops::EditWord> rows_;
  Shared<Token> sets_;
  Shared<Turn> turns_;
};

}  // namespace ocd::cuda
