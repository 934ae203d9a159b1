// The kernels of the models, learners and optimiser: each row operation of ops/model, on a GPU.
// They belong to ocd::ocd, not to ocd::kernels.
#include "cuda/rows.cuh"
#include "ops/model/adam.hpp"
#include "ops/model/attention.hpp"
#include "ops/model/decoder_cell.hpp"
#include "ops/model/frames.hpp"
#include "ops/model/layer_norm.hpp"
#include "ops/model/roll_in.hpp"
#include "ops/model/tally.hpp"

namespace ocd::cuda {

template void Backend::for_each_row(Index, const ops::StackFrames&) const;
template void Backend::for_each_row(Index, const ops::LayerNormForward&) const;
template void Backend::for_each_row(Index, const ops::LayerNormBackward&) const;
template void Backend::for_each_row(Index, const ops::StartAttention&) const;
template void Backend::for_each_row(Index, const ops::AttentionForward&) const;
template void Backend::for_each_row(Index, const ops::AttentionBackward&) const;
template void Backend::for_each_row(Index, const ops::DecoderCellForward&) const;
template void Backend::for_each_row(Index, const ops::DecoderCellBackward&) const;
template void Backend::for_each_row(Index, const ops::GatherEmbeddings&) const;
template void Backend::for_each_row(Index, const ops::ScatterEmbeddings&) const;
template void Backend::for_each_row(Index, const ops::StartTrajectory&) const;
template void Backend::for_each_row(Index, const ops::ChooseActions&) const;
template void Backend::for_each_row(Index, const ops::GoldTargets&) const;
template void Backend::for_each_row(Index, const ops::TallyBatch&) const;
template void Backend::for_each_row(Index, const ops::SquareGradient&) const;
template void Backend::for_each_row(Index, const ops::PrepareAdam&) const;
template void Backend::for_each_row(Index, const ops::ApplyAdam&) const;

}  // namespace ocd::cuda
