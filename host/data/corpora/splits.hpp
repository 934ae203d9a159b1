// Makes train, valid and test from the parts that a corpus comes in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// Null if there is none of that name.
Split* find_split(std::vector<Split>& splits, std::string_view name);

/// Adds a copy of the split `name` as `role`, and says so. Does nothing if there is no such split,
/// or the role is taken.
void assign_role(std::vector<Split>& splits, const std::string& name, const std::string& role,
                 const PrepareOptions& options);

/// Moves whole speakers from "train" to a new split, and says so: in order of name, the fifth and
/// then every ninth, or the last if there are under five. A large corpus gets a longer stride, to
/// give about 3000 utterances. With a single speaker, it picks utterances by the same rule.
/// Does nothing if the split exists, or "train" has under two utterances.
void hold_out(std::vector<Split>& splits, const std::string& name, const PrepareOptions& options);

/// Drops empty splits, keeps valid and test out of train, holds out "valid" if there is none, puts
/// those three first, and says which of those are lacking. Throws InputError if no utterance is
/// left, or an id repeats.
void complete_splits(std::vector<Split>& splits, const PrepareOptions& options);

}  // namespace ocd
