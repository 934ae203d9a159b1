#include "host/tasks/oracle_table.hpp"

#include "host/common/error.hpp"
#include "host/data/text.hpp"
#include "host/data/vocabulary.hpp"
#include "host/device/device.hpp"
#include "ops/oracle_step.hpp"

namespace ocd {
namespace {

constexpr std::size_t kMaxCharacters = 10000;

}  // namespace

OracleTable oracle_table(std::string_view reference, std::string_view hypothesis) {
  OracleTable table{split_characters(reference)};
  const std::vector<std::string> written = split_characters(hypothesis);
  if (const std::size_t longer = std::max(table.reference.size(), written.size());
      longer > kMaxCharacters) {
    throw InputError("expected strings of at most ", kMaxCharacters, " characters, found ", longer);
  }
  const Vocabulary vocabulary =
      Vocabulary::of_characters({std::string(reference), std::string(hypothesis)});
  const std::vector<Token> gold = vocabulary.encode(reference);
  const std::vector<Token> actions = vocabulary.encode(hypothesis);
  const auto length = static_cast<std::int32_t>(gold.size());
  const Sequences references{{gold.data(), {length, 1}}, {&length, {1}}};
  std::vector<std::int32_t> memory(Device::oracle_state_width(length));
  const OracleState state(memory.data(), {1, std::ssize(memory)});
  std::vector<Token> targets(vocabulary.size());
  std::int32_t count = 0;
  std::int32_t minimum = 0;
  const Completions completions{
      {targets.data(), {1, 1, vocabulary.size()}}, {&count, {1, 1}}, {&minimum, {1, 1}}};

  Device device(DeviceKind::cpu);
  const OracleOptions options{vocabulary.size(), Vocabulary::kEnd};
  device.oracle_begin(options, references, state, completions);
  std::string prefix;
  for (std::size_t i = 0;; ++i) {
    const ops::EditRow cells = ops::OracleLine(references, state, 0).row();
    OracleTable::Row& row = table.rows.emplace_back(prefix, std::vector{cells.prefix}, minimum);
    for (int column = 0; column < length; ++column) {
      row.distances.push_back(row.distances.back() + cells.change(column, column + 1));
    }
    for (int k = 0; k < count; ++k) {
      row.targets.push_back(vocabulary.tokens()[targets[k]]);
    }
    if (i == actions.size()) {
      return table;
    }
    prefix += written[i];
    device.oracle_advance(options, references, {&actions[i], {1}}, state, completions);
  }
}

}  // namespace ocd
