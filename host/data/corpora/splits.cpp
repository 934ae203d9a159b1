#include "host/data/corpora/splits.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/data/ids.hpp"

namespace ocd {
namespace {

constexpr std::array<std::string_view, 3> kRoles{"train", "valid", "test"};
constexpr std::size_t kFirstHeldOut = 4;
constexpr std::size_t kMinStride = 9;
constexpr std::size_t kEnoughHeldOut = 3000;

using Name = std::string Utterance::*;

std::vector<std::string> sorted_names(const std::vector<Utterance>& utterances, Name name) {
  std::set<std::string> names;
  for (const Utterance& utterance : utterances) {
    names.insert(utterance.*name);
  }
  return {names.begin(), names.end()};
}

/// Kaldi recipes cut `train_dev` out of `train`, and leave it there too.
void keep_out_of_training(std::vector<Split>& splits, const char* role,
                          const PrepareOptions& options) {
  Split* const train = find_split(splits, "train");
  const Split* const held = find_split(splits, role);
  if (train == nullptr || held == nullptr) {
    return;
  }
  const auto identity = [](const Utterance& one) {
    return std::tie(one.id, one.text, one.duration);
  };
  std::set<decltype(identity(held->utterances[0]))> identities;
  std::ranges::transform(held->utterances, std::inserter(identities, identities.end()), identity);
  const auto is_held = [&](const Utterance& one) { return identities.contains(identity(one)); };
  if (std::ranges::all_of(train->utterances, is_held)) {
    options.note(message("all of train.jsonl is in ", held->manifest_name(), " too"));
  } else if (const auto removed =
                 static_cast<std::int64_t>(std::erase_if(train->utterances, is_held));
             removed > 0) {
    options.note(message("train.jsonl leaves out ", counted(removed, "utterance"), " of ",
                         held->manifest_name()));
  }
}

}  // namespace

Split* find_split(std::vector<Split>& splits, std::string_view name) {
  const auto split = std::ranges::find(splits, name, &Split::name);
  return split == splits.end() ? nullptr : &*split;
}

void assign_role(std::vector<Split>& splits, const std::string& name, const std::string& role,
                 const PrepareOptions& options) {
  const Split* part = find_split(splits, name);
  if (part != nullptr && find_split(splits, role) == nullptr) {
    options.note(message(role, ".jsonl is ", name));
    splits.push_back({role, part->utterances});
  }
}

void hold_out(std::vector<Split>& splits, const std::string& name, const PrepareOptions& options) {
  Split* train = find_split(splits, "train");
  if (train == nullptr || train->utterances.size() < 2 || find_split(splits, name) != nullptr) {
    return;
  }
  const bool by_speaker = sorted_names(train->utterances, &Utterance::speaker).size() > 1;
  const Name unit = by_speaker ? &Utterance::speaker : &Utterance::id;
  const std::vector<std::string> names = sorted_names(train->utterances, unit);
  const std::size_t stride = std::max(kMinStride, train->utterances.size() / kEnoughHeldOut);
  std::set<std::string> chosen;
  for (std::size_t i = std::min(kFirstHeldOut, names.size() - 1); i < names.size(); i += stride) {
    chosen.insert(names[i]);
  }

  Split held{name};
  for (Utterance& utterance : std::exchange(train->utterances, {})) {
    (chosen.contains(utterance.*unit) ? held : *train).utterances.push_back(std::move(utterance));
  }
  options.note(message(held.manifest_name(), " is ", chosen.size(), " of ",
                       counted(std::ssize(names), by_speaker ? "speaker" : "utterance"),
                       ", held out of train.jsonl", by_speaker ? "" : ", which has one speaker"));
  splits.push_back(std::move(held));
}

void complete_splits(std::vector<Split>& splits, const PrepareOptions& options) {
  for (const Split& split : splits) {
    IdIndex ids;
    for (const Utterance& utterance : split.utterances) {
      ids.add(utterance.id, utterance.origin);
    }
  }
  std::erase_if(splits, [](const Split& split) { return split.utterances.empty(); });
  if (splits.empty()) {
    throw InputError(options.source.string(), " lists no utterances");
  }
  keep_out_of_training(splits, "test", options);
  keep_out_of_training(splits, "valid", options);
  hold_out(splits, "valid", options);
  std::ranges::stable_sort(
      splits, {}, [](const Split& split) { return std::ranges::find(kRoles, split.name); });
  for (const std::string_view role : kRoles) {
    if (find_split(splits, role) == nullptr) {
      options.note(message(options.source.string(), " has nothing for ", role, ".jsonl"));
    }
  }
}

}  // namespace ocd
