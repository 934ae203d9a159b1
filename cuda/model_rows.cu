// The kernels of the models, learners and optimiser: each row operation of ops/model, on a GPU.
// They belong to ocd::ocd, not to ocd::kernels.
#include "cuda/rows.cuh"
#include "ops/model/adam.hpp"
#include "ops/model/attention.hpp"
#include "ops/model/batch_norm.hpp"
#include "ops/model/beam.hpp"
#include "ops/model/completion_target.hpp"
#include "ops/model/conv_lstm.hpp"
#include "ops/model/ctc.hpp"
#include "ops/model/decoder_cell.hpp"
#include "ops/model/frames.hpp"
#include "ops/model/layer_norm.hpp"
#include "ops/model/tally.hpp"

namespace ocd::cuda {

template void Backend::for_each_row(Index, const ops::PlanFrames&) const;
template void Backend::for_each_row(Index, const ops::StackFrames&) const;
template void Backend::for_each_row(Index, const ops::GatherPatches&) const;
template void Backend::for_each_row(Index, const ops::SumPatches&) const;
template void Backend::for_each_row(Index, const ops::TileMoments&) const;
template void Backend::for_each_row(Index, const ops::GroupMoments&) const;
template void Backend::for_each_row(Index, const ops::RunningMoments&) const;
template void Backend::for_each_row(Index, const ops::BatchNormForward&) const;
template void Backend::for_each_row(Index, const ops::TileSlopes&) const;
template void Backend::for_each_row(Index, const ops::GroupSlopes&) const;
template void Backend::for_each_row(Index, const ops::BatchNormBackward&) const;
template void Backend::for_each_row(Index, const ops::ConvLstmForward&) const;
template void Backend::for_each_row(Index, const ops::TransposeMatrices&) const;
template void Backend::for_each_row(Index, const ops::ConvLstmBackward&) const;
template void Backend::for_each_row(Index, const ops::LayerNormForward&) const;
template void Backend::for_each_row(Index, const ops::LayerNormBackward&) const;
template void Backend::for_each_row(Index, const ops::CtcLogSoftmax&) const;
template void Backend::for_each_row(Index, const ops::CtcPaths&) const;
template void Backend::for_each_row(Index, const ops::CtcGradient&) const;
template void Backend::for_each_row(Index, const ops::TallyCtc&) const;
template void Backend::for_each_row(Index, const ops::StartAttention&) const;
template void Backend::for_each_row(Index, const ops::AttentionForward&) const;
template void Backend::for_each_row(Index, const ops::AttentionBackward&) const;
template void Backend::for_each_row(Index, const ops::SumCopies&) const;
template void Backend::for_each_row(Index, const ops::DecoderCellForward&) const;
template void Backend::for_each_row(Index, const ops::DecoderCellBackward&) const;
template void Backend::for_each_row(Index, const ops::GatherEmbeddings&) const;
template void Backend::for_each_row(Index, const ops::ScatterEmbeddings&) const;
template void Backend::for_each_row(Index, const ops::WriteScript&) const;
template void Backend::for_each_row(Index, const ops::RecallTrajectories&) const;
template void Backend::for_each_row(Index, const ops::StoreTrajectories&) const;
template void Backend::for_each_row(Index, const ops::StartTrajectory&) const;
template void Backend::for_each_row(Index, const ops::ChooseActions&) const;
template void Backend::for_each_row(Index, const ops::PositionalTargets&) const;
template void Backend::for_each_row(Index, const ops::LikeliestTargets&) const;
template void Backend::for_each_row(Index, const ops::CompletionTargets&) const;
template void Backend::for_each_row(Index, const ops::CountWritten&) const;
template void Backend::for_each_row(Index, const ops::WeighByAdvantage&) const;
template void Backend::for_each_row(Index, const ops::TallyBatch&) const;
template void Backend::for_each_row(Index, const ops::StartBeams&) const;
template void Backend::for_each_row(Index, const ops::ExtendBeams&) const;
template void Backend::for_each_row(Index, const ops::PruneBeams&) const;
template void Backend::for_each_row(Index, const ops::GatherStates&) const;
template void Backend::for_each_row(Index, const ops::SquareGradient&) const;
template void Backend::for_each_row(Index, const ops::PrepareAdam&) const;
template void Backend::for_each_row(Index, const ops::ApplyAdam&) const;
template void Backend::for_each_row(Index, const ops::AddWeightNoise&) const;

}  // namespace ocd::cuda
