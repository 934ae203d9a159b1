#include "host/models/decoder.hpp"

#include "ops/model/decoder_cell.hpp"

namespace ocd {

using ops::flatten;

namespace {

template <class T>
View<T, 2> rows_of(const View<T, 2>& matrix, const ops::DecoderStep& at) {
  return ops::slice(matrix, 0, at.rows);
}

/// `count` steps of [S, B, W] from `first`, as one matrix.
template <class T>
View<T, 2> steps_of(const View<T, 3>& history, Index first, Index count) {
  return flatten(history.slice(0, first, count));
}

}  // namespace

Decoder::Decoder(ParameterTable& table, const DecoderOptions& options, Index value_width,
                 Index vocabulary, bool general_only)
    : general_only_(general_only) {
  const Index gates = Index{ops::Lstm::kGates} * options.hidden;
  const Index state = value_width + options.hidden;
  const Index width = options.attention_width;
  const Index taps = options.attention == Attention::location ? options.location_taps : 0;
  const float range = fan_in_range(options.hidden);
  embedding_ = table.add("decoder.embedding", {vocabulary, options.embedding}, std::sqrt(3.0F));
  input_ = table.add("decoder.weight_ih", {gates, options.embedding}, range);
  recurrent_ = table.add("decoder.weight_hh", {gates, state}, range);
  bias_ = table.add("decoder.bias", {gates}, range);
  key_ = table.add("attention.key", {width, value_width}, fan_in_range(value_width));
  query_ = table.add("attention.query", {width, options.hidden}, range);
  scorer_ = table.add("attention.scorer", {width}, fan_in_range(width));
  filter_ = table.add("attention.filter", {taps, width}, fan_in_range(options.location_taps));
  output_ = table.add("decoder.output", {vocabulary, state}, fan_in_range(state));
}

Decoder::Pass::Pass(ops::Arena& arena, const Decoder& decoder, const PassContext& context,
                    View<const Real, 3> values, View<const std::int32_t, 1> lengths,
                    const DecoderRows& rows)
    : decoder_(decoder), context_(context) {
  const RealType type = context.device.real_type();
  const Index batch = values.shape[0] * rows.copies;
  const Index frames = values.shape[1];
  const auto [gates, state] = decoder.recurrent_.shape;
  const auto [width, hidden] = decoder.query_.shape;
  const Index vocabulary = decoder.output_.shape[0];
  loop_.keeps_history = context.trains || rows.keeps_history;
  const Index kept = loop_.keeps_history ? rows.capacity : 1;
  keys_ = arena.take(type, {values.shape[0], frames, width});
  loop_.table = arena.take<float>({vocabulary, gates});
  products_ = arena.take<float>({batch, gates});
  energies_ = arena.take<float>({batch, frames, width});
  loop_.states = arena.take(type, {kept + 1, batch, state});
  loop_.carries = arena.take<float>({kept + 1, batch, hidden});
  loop_.weights = arena.take<float>({kept + 1, batch, frames});
  loop_.saved = arena.take(type, {kept, batch, gates});
  loop_.queries = arena.take<float>({kept, batch, width});
  loop_.scores = arena.take(type, {kept, batch, vocabulary});
  const float* const master = context.weights.master();
  loop_.memory = {
      keys_,      values, lengths, decoder.scorer_.in(master).data, decoder.filter_.in(master),
      rows.copies};
  loop_.recurrent = matrix(decoder.recurrent_);
  loop_.query = matrix(decoder.query_);
  loop_.output = matrix(decoder.output_);
  loop_.bias = decoder.bias_.in(master).data;
  if (context.trains) {
    take_backward_memory(arena, rows.capacity);
  }
}

void Decoder::Pass::take_backward_memory(ops::Arena& arena, Index capacity) {
  const RealType type = context_.device.real_type();
  const auto [batch, frames, width] = energies_.shape;
  const auto [gates, embedding] = decoder_.input_.shape;
  const Index taps = decoder_.filter_.shape[0];
  d_.keys = arena.take<float>(energies_.shape);
  const Index rows = type == RealType::bf16 && taps <= ops::kMaxFusedTaps ? batch * frames : batch;
  d_.scorer = arena.take<float>({rows, width});
  d_.filter = arena.take<float>({rows, taps * width});
  d_.scratch = arena.take<float>({capacity, batch, frames});
  d_carries_ = arena.take<float>({batch, loop_.carries.shape[2]});
  d_energies_ = arena.take<float>(energies_.shape);
  d_.states = arena.take<float>({capacity, batch, loop_.states.shape[2]});
  d_.gates = arena.take(type, loop_.saved.shape);
  d_.queries = arena.take(type, loop_.queries.shape);
  d_keys_ = arena.take(type, keys_.shape);
  d_values_ = arena.take<float>(loop_.memory.values.shape);
  embedded_ = arena.take(type, {capacity * batch, embedding});
  d_embedded_ = arena.take<float>(embedded_.shape);
  partials_ = ops::take_column_partials(arena, std::max(gates, (taps + 1) * width));
}

void Decoder::Pass::start() {
  Device& device = context_.device;
  device.gemm({flatten(keys_), flatten(loop_.memory.values), matrix(decoder_.key_).transposed()});
  device.gemm({loop_.table, matrix(decoder_.embedding_), matrix(decoder_.input_).transposed()});
  // Steps that a sequence never takes are multiplied by a zero gradient, so they must be finite.
  device.clear(ops::bytes_of(loop_.states));
  device.clear(ops::bytes_of(loop_.weights));
  device.clear(ops::bytes_of(loop_.carries[0]));
  device.for_each_row(loop_.weights.shape[1], ops::StartAttention{loop_.weights[0]});
}

ops::AttentionStep Decoder::Pass::attention(const ops::DecoderStep& at) const {
  return {loop_.memory,
          at,
          of_step(loop_.queries, at.number),
          of_step(loop_.weights, at.number),
          of_step(loop_.weights, at.number + 1),
          energies_};
}

View<const Real, 2> Decoder::Pass::step(const ops::Trajectory& trajectory,
                                        const ops::DecoderStep& at) {
  Device& device = context_.device;
  const View<Real, 2> last = of_step(loop_.states, at.number);
  const View<Real, 2> next = of_step(loop_.states, at.number + 1);
  const View<Real, 2> scores = of_step(loop_.scores, at.number);
  device.gemm({rows_of(products_, at), rows_of(last, at), loop_.recurrent.transposed()});
  device.for_each_row(at.rows.count,
                      ops::DecoderCellForward{
                          at, trajectory.actions[at.number], loop_.table, loop_.bias, products_,
                          of_step(loop_.carries, at.number), of_step(loop_.carries, at.number + 1),
                          hidden_of(next), of_step(loop_.saved, at.number)});
  device.gemm({rows_of(of_step(loop_.queries, at.number), at), rows_of(hidden_of(next), at),
               loop_.query.transposed()});
  device.for_each_row(at.rows.count, ops::AttentionForward{attention(at), context_of(next)});
  device.gemm({rows_of(scores, at), rows_of(next, at), loop_.output.transposed()});
  return scores;
}

void Decoder::Pass::gather(View<const std::int32_t, 1> sources, const ops::DecoderStep& at) {
  // The entries that this step will overwrite are free to shuffle through.
  ops::GatherStates move{at, sources};
  for (int part = 0; const View<Real, 3>& history :
                     {loop_.states, View<Real, 3>(loop_.carries), View<Real, 3>(loop_.weights)}) {
    move.from[part] = of_step(history, at.number);
    move.to[part++] = of_step(history, at.number + 1);
  }
  context_.device.for_each_row(at.rows.count, move);
  move.sources = {};
  std::swap(move.from, move.to);
  context_.device.for_each_row(at.rows.count, move);
}

bool Decoder::Pass::take_all_steps(const ops::Chooser& chooser, const ops::FusedExpert& expert) {
  fused_.forward =
      !decoder_.general_only_ && context_.device.fused_decoder_forward(loop_, chooser, expert);
  return fused_.forward;
}

void Decoder::Pass::step_backward(const ops::DecoderStep& at, const ops::AttentionGradients& sums) {
  Device& device = context_.device;
  const View<float, 2> d_next = d_.states[at.number];
  const View<Real, 2> d_queries = d_.queries[at.number];
  const View<Real, 2> d_gates = d_.gates[at.number];
  device.for_each_row(at.rows.count, ops::AttentionBackward{attention(at), sums, context_of(d_next),
                                                            d_queries, d_energies_});
  device.gemm({rows_of(hidden_of(d_next), at), rows_of(d_queries, at), loop_.query, true});
  device.for_each_row(at.rows.count,
                      ops::DecoderCellBackward{at, loop_.saved[at.number], loop_.carries[at.number],
                                               hidden_of(d_next), d_carries_, d_gates});
  if (at.number > 0) {
    device.gemm(
        {rows_of(d_.states[at.number - 1], at), rows_of(d_gates, at), loop_.recurrent, true});
  }
}

void Decoder::Pass::general_backward_loop(const ops::Trajectory& trajectory, Index steps) {
  Device& device = context_.device;
  const auto [batch, frames, width] = energies_.shape;
  const ops::AttentionGradients sums{d_.keys,
                                     d_.scorer.slice(0, 0, batch),
                                     {d_.filter.data, {batch, decoder_.filter_.shape[0], width}},
                                     d_.scratch[0]};
  for (const Bytes bytes :
       {ops::bytes_of(sums.keys), ops::bytes_of(sums.scorer), ops::bytes_of(sums.filter),
        ops::bytes_of(sums.weights), ops::bytes_of(d_carries_)}) {
    device.clear(bytes);
  }
  device.split(1, batch, [&](ops::Range /*group*/, ops::Range rows) {
    for (int number = static_cast<int>(steps) - 1; number >= 0; --number) {
      step_backward({trajectory.steps, number, rows}, sums);
    }
  });
}

View<float, 3> Decoder::Pass::backward(const ops::Trajectory& trajectory, Index steps,
                                       float* gradient) {
  Device& device = context_.device;
  const View<Real, 2> d_scores = steps_of(loop_.scores, 0, steps);
  device.gemm(
      {decoder_.output_.in(gradient), d_scores.transposed(), steps_of(loop_.states, 1, steps)});
  device.gemm({steps_of(d_.states, 0, steps), d_scores, loop_.output});
  fused_.backward =
      !decoder_.general_only_ && device.fused_decoder_backward(loop_, trajectory.steps, d_);
  if (!fused_.backward) {
    general_backward_loop(trajectory, steps);
  }
  cell_gradients(trajectory, steps, gradient);
  attention_gradients(steps, fused_.backward ? d_.scorer.shape[0] : energies_.shape[0], gradient);
  return d_values_;
}

void Decoder::Pass::cell_gradients(const ops::Trajectory& trajectory, Index steps,
                                   float* gradient) {
  Device& device = context_.device;
  const View<Real, 2> d_gates = steps_of(d_.gates, 0, steps);
  const Index rows = d_gates.shape[0];
  device.gemm(
      {decoder_.recurrent_.in(gradient), d_gates.transposed(), steps_of(loop_.states, 0, steps)});
  ops::sum_columns(device, d_gates, decoder_.bias_.in(gradient).data, partials_);

  const Token* const tokens = trajectory.actions.data;
  const View<Real, 2> embedded = embedded_.slice(0, 0, rows);
  const View<float, 2> d_embedded = d_embedded_.slice(0, 0, rows);
  device.for_each_row(rows, ops::GatherEmbeddings{tokens, matrix(decoder_.embedding_), embedded});
  device.gemm({decoder_.input_.in(gradient), d_gates.transposed(), embedded});
  device.gemm({d_embedded, d_gates, matrix(decoder_.input_)});
  device.for_each_row(decoder_.embedding_.shape[0],
                      ops::ScatterEmbeddings{tokens, d_embedded, decoder_.embedding_.in(gradient)});
}

void Decoder::Pass::attention_gradients(Index steps, Index summed_rows, float* gradient) {
  Device& device = context_.device;
  device.gemm({decoder_.query_.in(gradient), steps_of(d_.queries, 0, steps).transposed(),
               hidden_of(steps_of(loop_.states, 1, steps))});
  ops::sum_columns(device, d_.scorer.slice(0, 0, summed_rows), decoder_.scorer_.in(gradient).data,
                   partials_);
  ops::sum_columns(device, d_.filter.slice(0, 0, summed_rows), decoder_.filter_.in(gradient).data,
                   partials_);

  // For each sequence, the values' gradient is weights' * d_contexts, summed over its steps.
  const int copies = loop_.memory.copies;
  for (int copy = 0; copy < copies; ++copy) {
    const auto of_copy = [&](const View<float, 3>& history) {
      return ops::every(history.transposed(), copies, copy);
    };
    device.gemm({d_values_, of_copy(loop_.weights.slice(0, 1, steps)).transposed(1, 2),
                 of_copy(context_of(d_.states.slice(0, 0, steps))), copy > 0});
  }
  device.for_each_row(d_keys_.shape[0] * d_keys_.shape[1], ops::SumCopies{d_.keys, d_keys_});
  device.gemm({flatten(d_values_), flatten(d_keys_), matrix(decoder_.key_), true});
  device.gemm(
      {decoder_.key_.in(gradient), flatten(d_keys_).transposed(), flatten(loop_.memory.values)});
}

}  // namespace ocd
