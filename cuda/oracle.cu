// The public edit-distance oracle, and the wavefront that fills its table.
#include <ocd/oracle.hpp>

#include <bit>

#include "cuda/rows.cuh"
#include "ops/oracle.hpp"
#include "ops/oracle_step.hpp"

namespace ocd::cuda {
namespace {

using ops::EditCarry;
using ops::EditWord;
using ops::kRowGroup;
using ops::kWordCells;

/// A word's 32 reference tokens, sliced by bit: plane p holds bit p of each. Comparing all 32 with
/// a token then costs two instructions a plane, and needs no table over the vocabulary.
template <int Planes>
class TokenPlanes {
 public:
  __device__ TokenPlanes(const ops::Reference& reference, int word) {
#pragma unroll
    for (int k = 0; k < kWordCells; ++k) {
      const int position = word * kWordCells + k;
      const auto token =
          static_cast<std::uint32_t>(position < reference.length ? reference.tokens[position] : 0);
#pragma unroll
      for (int plane = 0; plane < Planes; ++plane) {
        planes_[plane] = __funnelshift_r(planes_[plane], token >> plane, 1);
      }
    }
  }

  __device__ std::uint32_t matches(Token token) const {
    std::uint32_t equal = ~0U;
#pragma unroll
    for (int plane = 0; plane < Planes; ++plane) {
      equal &= (token & 1 << plane) != 0 ? planes_[plane] : ~planes_[plane];
    }
    return equal;
  }

 private:
  std::uint32_t planes_[Planes] = {};
};

struct Wavefront {
  ops::Band band;
  int lanes;   ///< For each pair: 8, 16 or 32.
  int groups;  ///< Of kRowGroup rows, in the band.

  /// The distance between two pairs' tokens, in groups. It gives each pair's lanes their own banks.
  OCD_HOST_DEVICE int pitch() const { return (groups + 7) / 8 * 8 + lanes / kRowGroup; }
};

/// Two bits for each row of a group.
constexpr EditCarry kColumnZeroCarries = ops::kColumnZeroCarry * 0x55;

/// Moves a word through one group of rows, of which the first `count` have a token. Stores the rows
/// it passes as one 32-byte sector, unless `table` is null, and returns the carries of its last
/// column.
template <int Planes>
__device__ EditCarry advance_group(EditWord& word, const TokenPlanes<Planes>& reference, int4 group,
                                   int count, EditCarry carries, EditWord* table) {
  const Token tokens[kRowGroup] = {group.x, group.y, group.z, group.w};
  EditWord rows[kRowGroup];
  EditCarry passed = 0;
#pragma unroll
  for (int k = 0; k < kRowGroup; ++k) {
    rows[k] = word;
    passed |= ops::advance(word, reference.matches(tokens[k]), carries >> 2 * k & 3) << 2 * k;
  }
  if (count < kRowGroup) {
    word = count == 0 ? rows[0] : count == 1 ? rows[1] : count == 2 ? rows[2] : rows[3];
  }
  if (table != nullptr) {
    auto* const sector = reinterpret_cast<uint4*>(table);
    sector[0] = {rows[0].rises, rows[0].falls, rows[1].rises, rows[1].falls};
    sector[1] = {rows[2].rises, rows[2].falls, rows[3].rises, rows[3].falls};
  }
  return passed;
}

/// One lane's part of a band.
struct Sweep {
  int lane;  ///< Among its pair's.
  int lanes;
  int count;   ///< Hypothesis tokens to pass.
  int groups;  ///< Of rows that the hypothesis reaches.
  int kept_rows;
  const int4* tokens;
  EditCarry* strip_edge;  ///< For each group, the carries that one strip leaves for the next.

  /// Takes the lane's word of a strip down the band. A lane with no word passes `real` as false.
  template <int Planes>
  __device__ void run(EditWord& word, const TokenPlanes<Planes>& reference, bool real,
                      bool first_strip, EditWord* table) const {
    const int my_groups = real ? groups : 0;
    const int steps = __reduce_max_sync(kAllLanes, my_groups > 0 ? my_groups + lane : 0);
    EditCarry passed = 0;
    __syncwarp();  // Lanes read tokens and edge carries that other lanes wrote.
    for (int group = -lane; group < steps - lane; ++group) {
      EditCarry carries = __shfl_up_sync(kAllLanes, passed, 1, lanes);
      if (group < 0 || group >= my_groups) {
        continue;
      }
      if (lane == 0) {
        carries = first_strip ? kColumnZeroCarries : strip_edge[group];
      }
      const int first = group * kRowGroup;
      passed = advance_group(word, reference, tokens[group], count - first, carries,
                             first < kept_rows ? table + first : nullptr);
      // Lane 0 read this entry 31 steps ago, and `passed` depends on what it read.
      if (lane == kWarp - 1) {
        strip_edge[group] = passed;
      }
    }
  }
};

// A block is one warp, which takes one pair, or two or four short ones. A lane owns a word of 32
// columns, and runs one group of rows behind its left neighbour, who passes it the carries by
// shuffle. So the lanes of a pair sweep an anti-diagonal of 4 x 32 tiles, all in registers.
//
// A reference of over 32 words takes several strips. Shared memory holds the band's hypothesis
// tokens, and the carries between strips.
template <int Planes>
__global__ void __launch_bounds__(kWarp)
    edit_distance_wavefront_kernel(const __grid_constant__ Wavefront wavefront) {
  extern __shared__ int4 all_tokens[];
  __shared__ EditCarry strip_edge[ops::kBandRows / kRowGroup];

  const auto& [band, lanes, band_groups] = wavefront;
  const int lane = static_cast<int>(threadIdx.x) % lanes;
  const int slot = static_cast<int>(threadIdx.x) / lanes;
  const Index batch = band.work.row.shape[0];
  const Index wanted = Index{blockIdx.x} * (kWarp / lanes) + slot;
  const Index pair = ops::min(wanted, batch - 1);
  const ops::Reference reference(band.references, pair);
  const ops::Reference hypothesis(band.hypotheses, pair);
  const int remaining = wanted < batch ? hypothesis.length - band.first : -1;
  const int count = ops::min(remaining, band.rows);
  const int groups = remaining < 0 ? 0 : ops::min(count / kRowGroup + 1, band_groups);

  int4* const tokens = all_tokens + slot * wavefront.pitch();
#pragma unroll 8
  for (int i = lane; i < groups * kRowGroup; i += lanes) {
    reinterpret_cast<Token*>(tokens)[i] = i < count ? hypothesis.tokens[band.first + i] : 0;
  }

  const Sweep sweep{lane, lanes, count, groups, band.kept_rows, tokens, strip_edge};
  const int words = groups > 0 ? reference.words() : 0;
  const int most_words = __reduce_max_sync(kAllLanes, words);
  for (int strip = 0; strip < most_words; strip += kWarp) {
    const int index = strip + lane;
    EditWord* const row = band.work.row[pair].data + index;
    EditWord word = band.first > 0 && index < words ? *row : EditWord::first();
    sweep.run(word, TokenPlanes<Planes>(reference, index), index < words, strip == 0,
              band.work.table[pair][index].data);
    if (index < words) {
      *row = word;
    }
  }
}

void wavefront_fill(const Context& context, const ops::Band& band) {
  const auto words = static_cast<unsigned>(ops::clamp<Index>(band.work.row.shape[1], 8, kWarp));
  const Wavefront wavefront{band, static_cast<int>(std::bit_ceil(words)),
                            static_cast<int>(ops::ceil_div(band.rows, kRowGroup))};
  const int pairs = kWarp / wavefront.lanes;
  const int bits = std::bit_width(static_cast<unsigned>(band.options.vocabulary - 1));
  const auto kernel = bits <= 5    ? edit_distance_wavefront_kernel<5>
                      : bits <= 8  ? edit_distance_wavefront_kernel<8>
                      : bits <= 18 ? edit_distance_wavefront_kernel<18>
                                   : edit_distance_wavefront_kernel<31>;
  launch(context, kernel,
         {.blocks = ops::ceil_div(band.work.row.shape[0], pairs),
          .threads = kWarp,
          .shared_bytes = sizeof(int4) * pairs * wavefront.pitch()},
         wavefront);
}

}  // namespace
}  // namespace ocd::cuda

namespace ocd {

std::size_t oracle_workspace_bytes(const OracleShape& shape) {
  return ops::oracle_workspace_bytes(shape);
}

void optimal_completions(const Context& context, const OracleOptions& options,
                         const Sequences& references, const Sequences& hypotheses,
                         const OracleOutputs& outputs, Bytes workspace) {
  const cuda::Backend backend(context);
  ops::optimal_completions(
      backend, options, references, hypotheses, outputs, workspace, [&](const ops::Band& band) {
        options.strategy == OracleStrategy::general ? ops::general_fill(backend, band)
                                                    : cuda::wavefront_fill(context, band);
      });
}

Index oracle_state_width(Index reference_length) {
  return ops::oracle_state_width(reference_length);
}

void oracle_begin(const Context& context, const OracleOptions& options, const Sequences& references,
                  const OracleState& state, const Completions& completions) {
  const cuda::Backend backend(context);
  ops::oracle_begin(backend, options, references, state, completions);
}

void oracle_advance(const Context& context, const OracleOptions& options,
                    const Sequences& references, View<const Token, 1> tokens,
                    const OracleState& state, const Completions& completions) {
  const cuda::Backend backend(context);
  ops::oracle_advance(backend, options, references, tokens, state, completions);
}

void completion_costs(const Context& context, const OracleOptions& options,
                      const Completions& completions, View<float, 3> costs) {
  const cuda::Backend backend(context);
  ops::completion_costs(backend, options, completions, costs);
}

}  // namespace ocd
