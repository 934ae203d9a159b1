#include "bench/lone_decoder.hpp"

#include <algorithm>

namespace ocd::bench {
namespace {

/// The model's values of the table's parameters.
std::vector<float> weights_for(const ParameterTable& table, const Model& model) {
  std::vector<float> flat(table.size());
  for (const ParameterTable::Entry& entry : table.entries()) {
    std::copy_n(model.weights.data() + parameter_named(model, entry.name).offset, entry.size,
                flat.data() + entry.offset);
  }
  return flat;
}

}  // namespace

LoneDecoder::LoneDecoder(Device& device, const Model& model, Encoding encoding)
    : device_(device),
      encoding_(std::move(encoding)),
      decoder_(table_, model.recipe.model.decoder, encoding_.width, model.vocabulary.size(),
               model.recipe.model.general_only),
      weights_(device, weights_for(table_, model)),
      values_(device, encoding_.values),
      lengths_(device.copy_of<std::int32_t>(
          std::vector(encoding_.batch, static_cast<std::int32_t>(encoding_.frames)))) {}

void LoneDecoder::put_encoding(TensorFile& file) const {
  file.put("batch.values", {encoding_.batch, encoding_.frames, encoding_.width}, encoding_.values);
}

LoneDecoder::Pass::Pass(ops::Arena& arena, const LoneDecoder& owner, bool trains,
                        const DecoderRows& rows)
    : pass_(arena, owner.decoder_, {owner.device_, owner.weights_, trains, {}},
            {owner.values_.working(),
             {owner.encoding_.batch, owner.encoding_.frames, owner.encoding_.width}},
            {static_cast<const std::int32_t*>(owner.lengths_.data()), {owner.encoding_.batch}},
            rows) {}

}  // namespace ocd::bench
