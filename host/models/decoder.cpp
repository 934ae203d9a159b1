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
                 Index vocabulary) {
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
                    View<const Real, 3> values, View<const std::int32_t, 1> lengths, Index capacity)
    : decoder_(decoder), context_(context) {
  const RealType type = context.device.real_type();
  const Index batch = values.shape[0];
  const Index frames = values.shape[1];
  const auto [gates, state] = decoder.recurrent_.shape;
  const auto [width, hidden] = decoder.query_.shape;
  const Index vocabulary = decoder.output_.shape[0];
  const Index kept = context.trains ? capacity : 1;
  keys_ = arena.take(type, {batch, frames, width});
  table_ = arena.take<float>({vocabulary, gates});
  products_ = arena.take<float>({batch, gates});
  energies_ = arena.take<float>({batch, frames, width});
  states_ = arena.take(type, {kept + 1, batch, state});
  carries_ = arena.take<float>({kept + 1, batch, hidden});
  weights_ = arena.take<float>({kept + 1, batch, frames});
  saved_ = arena.take(type, {kept, batch, gates});
  queries_ = arena.take<float>({kept, batch, width});
  scores_ = arena.take(type, {kept, batch, vocabulary});
  const float* const master = context.weights.master();
  memory_ = {keys_, values, lengths, decoder.scorer_.in(master).data, decoder.filter_.in(master)};
  if (context.trains) {
    take_backward_memory(arena, capacity);
  }
}

void Decoder::Pass::take_backward_memory(ops::Arena& arena, Index capacity) {
  const RealType type = context_.device.real_type();
  const auto [batch, frames, width] = keys_.shape;
  const auto [gates, embedding] = decoder_.input_.shape;
  const Index taps = decoder_.filter_.shape[0];
  d_attention_ = {arena.take<float>(keys_.shape), arena.take<float>({batch, width}),
                  arena.take<float>({batch, taps, width}), arena.take<float>({batch, frames})};
  d_carries_ = arena.take<float>({batch, carries_.shape[2]});
  d_energies_ = arena.take<float>(keys_.shape);
  d_states_ = arena.take<float>({capacity, batch, states_.shape[2]});
  d_gates_ = arena.take(type, saved_.shape);
  d_queries_ = arena.take(type, queries_.shape);
  d_keys_ = arena.take(type, keys_.shape);
  d_values_ = arena.take<float>(memory_.values.shape);
  embedded_ = arena.take(type, {capacity * batch, embedding});
  d_embedded_ = arena.take<float>(embedded_.shape);
  partials_ = ops::take_column_partials(arena, std::max(gates, (taps + 1) * width));
}

void Decoder::Pass::start() {
  Device& device = context_.device;
  device.gemm({flatten(keys_), flatten(memory_.values), matrix(decoder_.key_).transposed()});
  device.gemm({table_, matrix(decoder_.embedding_), matrix(decoder_.input_).transposed()});
  // Steps that a sequence never takes are multiplied by a zero gradient, so they must be finite.
  device.clear(ops::bytes_of(states_));
  device.clear(ops::bytes_of(weights_));
  device.clear(ops::bytes_of(carries_[0]));
  device.for_each_row(weights_.shape[1], ops::StartAttention{weights_[0]});
}

ops::AttentionStep Decoder::Pass::attention(const ops::DecoderStep& at) const {
  return {memory_,
          at,
          of_step(queries_, at.number),
          of_step(weights_, at.number),
          of_step(weights_, at.number + 1),
          energies_};
}

View<const Real, 2> Decoder::Pass::step(const ops::Trajectory& trajectory,
                                        const ops::DecoderStep& at) {
  Device& device = context_.device;
  const View<Real, 2> last = of_step(states_, at.number);
  const View<Real, 2> next = of_step(states_, at.number + 1);
  const View<Real, 2> scores = of_step(scores_, at.number);
  device.gemm(
      {rows_of(products_, at), rows_of(last, at), matrix(decoder_.recurrent_).transposed()});
  device.for_each_row(
      at.rows.count,
      ops::DecoderCellForward{at, trajectory.actions[at.number], table_,
                              decoder_.bias_.in(context_.weights.master()).data, products_,
                              of_step(carries_, at.number), of_step(carries_, at.number + 1),
                              hidden_of(next), of_step(saved_, at.number)});
  device.gemm({rows_of(of_step(queries_, at.number), at), rows_of(hidden_of(next), at),
               matrix(decoder_.query_).transposed()});
  device.for_each_row(at.rows.count, ops::AttentionForward{attention(at), context_of(next)});
  device.gemm({rows_of(scores, at), rows_of(next, at), matrix(decoder_.output_).transposed()});
  return scores;
}

void Decoder::Pass::step_backward(const ops::DecoderStep& at) {
  Device& device = context_.device;
  const View<float, 2> d_next = d_states_[at.number];
  const View<Real, 2> d_queries = d_queries_[at.number];
  const View<Real, 2> d_gates = d_gates_[at.number];
  device.for_each_row(at.rows.count,
                      ops::AttentionBackward{attention(at), d_attention_, context_of(d_next),
                                             d_queries, d_energies_});
  device.gemm(
      {rows_of(hidden_of(d_next), at), rows_of(d_queries, at), matrix(decoder_.query_), true});
  device.for_each_row(at.rows.count,
                      ops::DecoderCellBackward{at, saved_[at.number], carries_[at.number],
                                               hidden_of(d_next), d_carries_, d_gates});
  if (at.number > 0) {
    device.gemm({rows_of(d_states_[at.number - 1], at), rows_of(d_gates, at),
                 matrix(decoder_.recurrent_), true});
  }
}

View<const float, 3> Decoder::Pass::backward(const ops::Trajectory& trajectory, Index steps,
                                             float* gradient) {
  Device& device = context_.device;
  const View<Real, 2> d_scores = steps_of(scores_, 0, steps);
  device.gemm({decoder_.output_.in(gradient), d_scores.transposed(), steps_of(states_, 1, steps)});
  device.gemm({steps_of(d_states_, 0, steps), d_scores, matrix(decoder_.output_)});

  for (const Bytes sums : {ops::bytes_of(d_attention_.keys), ops::bytes_of(d_attention_.scorer),
                           ops::bytes_of(d_attention_.filter), ops::bytes_of(d_attention_.weights),
                           ops::bytes_of(d_carries_)}) {
    device.clear(sums);
  }
  device.split(1, states_.shape[1], [&](ops::Range /*group*/, ops::Range rows) {
    for (int number = static_cast<int>(steps) - 1; number >= 0; --number) {
      step_backward({trajectory.steps, number, rows});
    }
  });
  cell_gradients(trajectory, steps, gradient);
  attention_gradients(steps, gradient);
  return d_values_;
}

void Decoder::Pass::cell_gradients(const ops::Trajectory& trajectory, Index steps,
                                   float* gradient) {
  Device& device = context_.device;
  const View<Real, 2> d_gates = steps_of(d_gates_, 0, steps);
  const Index rows = d_gates.shape[0];
  device.gemm(
      {decoder_.recurrent_.in(gradient), d_gates.transposed(), steps_of(states_, 0, steps)});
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

void Decoder::Pass::attention_gradients(Index steps, float* gradient) {
  Device& device = context_.device;
  device.gemm({decoder_.query_.in(gradient), steps_of(d_queries_, 0, steps).transposed(),
               hidden_of(steps_of(states_, 1, steps))});
  const auto [batch, taps, width] = d_attention_.filter.shape;
  ops::sum_columns(device, d_attention_.scorer, decoder_.scorer_.in(gradient).data, partials_);
  ops::sum_columns(device, {d_attention_.filter.data, {batch, taps * width}},
                   decoder_.filter_.in(gradient).data, partials_);

  // For each sequence, the values' gradient is weights' * d_contexts, summed over its steps.
  device.gemm({d_values_, weights_.slice(0, 1, steps).transposed().transposed(1, 2),
               context_of(d_states_.slice(0, 0, steps)).transposed()});
  ops::copy_rows(device, {d_attention_.keys, d_keys_});
  device.gemm({flatten(d_values_), flatten(d_keys_), matrix(decoder_.key_), true});
  device.gemm({decoder_.key_.in(gradient), flatten(d_keys_).transposed(), flatten(memory_.values)});
}

}  // namespace ocd
