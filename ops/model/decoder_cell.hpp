// One step of the decoder's LSTM, and its token embeddings.
#pragma once

#include "ops/cell_rows.hpp"
#include "ops/model/trajectory.hpp"

namespace ocd::ops {

struct DecoderCellForward {
  static constexpr int kTeam = 256;

  DecoderStep at;
  View<const Token, 1> tokens;     ///< [B]
  View<const float, 2> table;      ///< [V, 4 H]: each token's part of the gates.
  const float* bias;               ///< [4 H]
  View<const float, 2> recurrent;  ///< [B, 4 H]: the last state's part.
  View<const float, 2> carries;    ///< [B, H]
  View<float, 2> next_carries;     ///< [B, H]
  View<Real, 2> hidden;            ///< [B, H]
  View<Real, 2> saved;             ///< [B, 4 H]

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    if (!at.is_active(row)) {
      return;
    }
    const int width = static_cast<int>(hidden.shape[1]);
    const float* const embedded = table[tokens[row]].data;
    const float* const products = recurrent[row].data;
    float* const next_carry = next_carries[row].data;
    const auto out = hidden[row].data;
    const auto gates = saved[row].data;
    cell_forward<Lstm>(
        team, width, [&](int k) { return embedded[k] + bias[k]; },
        [&](int k) { return products[k]; }, carries[row].data,
        [&](int unit, const CellStep& next) {
          out[unit] = next.hidden;
          next_carry[unit] = next.carry;
          store_unit(gates, width, unit, next.saved);
        });
  }
};

struct DecoderCellBackward {
  static constexpr int kTeam = 256;

  DecoderStep at;
  View<const Real, 2> saved;
  View<const float, 2> carries;
  View<const float, 2> d_hidden;
  View<float, 2> d_carries;  ///< Of the step's result on entry, and of its input on return.
  View<Real, 2> d_gates;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    const int width = static_cast<int>(d_hidden.shape[1]);
    const auto out = d_gates[row].data;
    if (!at.is_active(row)) {
      team.for_each(d_gates.shape[1], [&](int k) { out[k] = 0.0F; });
      return;
    }
    const auto gates = saved[row].data;
    const float* const carry = carries[row].data;
    const float* const d_out = d_hidden[row].data;
    float* const d_carry = d_carries[row].data;
    team.for_each(width, [&](int unit) {
      const auto gradient =
          load_slopes<Lstm>(gates, width, unit, carry[unit]).backward(d_out[unit], d_carry[unit]);
      store_unit(out, width, unit, gradient.input);
      d_carry[unit] = gradient.carry;
    });
  }
};

/// to[row] = from[sources[row]], or from[row] without sources, for each active row and each part of
/// the decoder's state.
struct GatherStates {
  static constexpr int kTeam = 128;
  static constexpr int kParts = 3;

  DecoderStep at;
  View<const std::int32_t, 1> sources;
  View<Real, 2> from[kParts];
  View<Real, 2> to[kParts];

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    for (int part = 0; part < kParts && at.is_active(row); ++part) {
      const auto in = from[part][sources ? sources[row] : row].data;
      const auto out = to[part][row].data;
      team.for_each(to[part].shape[1], [&](int i) { out[i] = static_cast<float>(in[i]); });
    }
  }
};

/// out[i] = table[tokens[i]].
struct GatherEmbeddings {
  static constexpr int kTeam = kWarp;

  const Token* tokens;
  View<const Real, 2> table;
  View<Real, 2> out;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const auto from = table[tokens[row]].data;
    const auto to = out[row].data;
    team.for_each(out.shape[1], [&](int i) { to[i] = static_cast<float>(from[i]); });
  }
};

/// d_table[v] = the sum of the rows whose token is v. A team owns each v, so there are no atomics.
struct ScatterEmbeddings {
  static constexpr int kTeam = 1024;

  const Token* tokens;
  View<const float, 2> d_rows;
  View<float, 2> d_table;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index token) const {
    const auto [rows, width] = d_rows.shape;
    const bool used = team.max(rows, [&](int i) { return tokens[i] == token ? 1.0F : 0.0F; }) > 0;
    float* const out = d_table[token].data;
    team.sum_columns(
        used ? rows : 0, width,
        [&, stride = width](int i, int j) {
          return tokens[i] == token ? d_rows.data[i * stride + j] : 0;
        },
        [&](int j, float sum) { out[j] = sum; });
  }
};

}  // namespace ocd::ops
