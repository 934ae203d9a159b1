// What is checked before a run begins or resumes.
#pragma once

#include <string>

#include "host/training/first_model.hpp"

namespace ocd {

/// Of every transcript and length. Files may move between a run and its resumption.
std::string digest_of(const SpeechSet& train, const SpeechSet& valid);

/// Of the weights and subwords that were given, and empty if none were.
std::string digest_of(const Origins& origins);

/// Throws InputError if a key that shapes training differs.
void require_same_recipe(const Recipe& before, const Recipe& now);

/// Tells of data and settings that can be trained with, but are seldom what the user meant.
void note_oddities(const Model& model, const SpeechSet& train, const SpeechSet& valid,
                   Progress& progress);

}  // namespace ocd
