// Runs one operation for parity.py: reads a JSON request on standard input, and prints the results.
#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>

#include "host/device/device.hpp"
#include "tests/support/device_layer.hpp"
#include "tests/support/device_loss.hpp"

namespace ocd {

NLOHMANN_JSON_SERIALIZE_ENUM(DeviceKind, {{DeviceKind::cpu, "cpu"}, {DeviceKind::cuda, "cuda"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Precision, {{Precision::fp32, "fp32"},
                                         {Precision::tf32, "tf32"},
                                         {Precision::bf16, "bf16"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Cell, {{Cell::lstm, "LSTM"}, {Cell::gru, "GRU"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Direction,
                             {{Direction::forward, "forward"}, {Direction::both, "both"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecurrentShape, steps, batch, input, hidden)

namespace reference {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layer, cell, direction, shape, lengths)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerInputs, sequences, input_weights, recurrent_weights,
                                   input_bias, recurrent_bias, initial_hidden, initial_cell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerOutputs, sequences, final_hidden, final_cell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossRow, logits, set)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowLoss, loss, gradient)

}  // namespace reference

namespace test {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerProblem, layer, inputs, output_gradients)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerResults, outputs, gradients)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossProblem, steps, batch, vocabulary, rows)

namespace {

nlohmann::json answer(const nlohmann::json& request) {
  const auto precision = request.at("precision").get<Precision>();
  Device device(request.at("device").get<DeviceKind>(), precision);
  if (request.contains("recurrent")) {
    return DeviceLayer(device, {.precision = precision},
                       request.at("recurrent").get<LayerProblem>())
        .run();
  }
  DeviceLoss loss(device, {.smoothing = request.at("smoothing").get<float>()},
                  storage_type(precision), request.at("loss").get<LossProblem>());
  loss.run();
  return loss.results();
}

}  // namespace
}  // namespace test
}  // namespace ocd

int main() {
  try {
    std::cout << ocd::test::answer(nlohmann::json::parse(std::cin)) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "parity_driver: " << error.what() << '\n';
    return 1;
  }
}
