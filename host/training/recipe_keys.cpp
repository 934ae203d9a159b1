#include "host/training/recipe_keys.hpp"

#include <climits>

namespace ocd {
namespace {

constexpr int kMaxWidth = 8192;

std::vector<Setting> feature_settings(FeatureOptions& features, RecogniserOptions& model) {
  ops::Augmentation& augment = model.augmentation;
  return {
      number_setting("features.sample_rate", features.sample_rate, 1000, 192000,
                     "Audio is resampled to this, in Hz"),
      number_setting("features.mel_bins", features.mel_bins, 1, 512, "Log-mel energies in a frame"),
      number_setting("features.window_ms", features.window_ms, 1, 200, "Length of a frame"),
      number_setting("features.hop_ms", features.hop_ms, 1, 200, "Distance between frames"),
      number_setting("features.stack", model.stack, 1, 64, "Frames in one step of the encoder"),
      number_setting("augment.tempo", augment.tempo, 0, 0.5,
                     "Largest change of duration, as a share"),
      number_setting("augment.warp", augment.warp, 0, 64, "Largest shift of the spectrum, in bins"),
      number_setting("augment.gain", augment.gain, 0, 60, "Largest change of level, in dB"),
      number_setting("augment.band", augment.band, 0, 512, "Widest masked band, in bins"),
      number_setting("augment.gap", augment.gap, 0, 1000, "Longest masked gap, in frames"),
      number_setting("augment.gap_period", augment.gap_period, 1, 100000, "Frames for each gap"),
  };
}

std::vector<Setting> model_settings(EncoderOptions& encoder, DecoderOptions& decoder) {
  return {
      choice_setting("encoder.cell", encoder.cell, {{"lstm", Cell::lstm}, {"gru", Cell::gru}},
                     "Cell"),
      number_setting("encoder.layers", encoder.layers, 1, 32, "Bidirectional layers"),
      number_setting("encoder.hidden", encoder.hidden, 1, kMaxWidth, "Units in each direction"),
      number_setting("encoder.dropout", encoder.dropout, 0, 0.95, "Share dropped after each layer"),
      number_setting("decoder.embedding", decoder.embedding, 1, kMaxWidth,
                     "Width of a token's embedding"),
      number_setting("decoder.hidden", decoder.hidden, 1, kMaxWidth, "Units of the LSTM"),
      choice_setting("decoder.attention", decoder.attention,
                     {{"additive", Attention::additive}, {"location", Attention::location}},
                     "Kind"),
      number_setting("decoder.attention_width", decoder.attention_width, 1, kMaxWidth,
                     "Width of keys and queries"),
      number_setting("decoder.location_taps", decoder.location_taps, 1, 1023,
                     "Steps that the location filter spans"),
  };
}

/// Choosing a name also chooses its roll-in and target, which later keys may change.
Setting preset_setting(Recipe& recipe) {
  Choices<std::string_view> names;
  for (const LearnerPreset& preset : kLearnerPresets) {
    names.emplace_back(preset.name, preset.name);
  }
  Setting setting =
      choice_setting("learner.name", recipe.learner_name, names, "A preset of roll_in and target");
  setting.set = [&recipe, set_name = setting.set](const Json& value) {
    set_name(value);
    const auto* preset =
        std::ranges::find(kLearnerPresets, recipe.learner_name, &LearnerPreset::name);
    recipe.learner.roll_in = preset->roll_in;
    recipe.learner.target = preset->target;
  };
  return setting;
}

std::vector<Setting> learner_settings(Recipe& recipe) {
  Learner& learner = recipe.learner;
  return {
      preset_setting(recipe),
      choice_setting("learner.roll_in", learner.roll_in,
                     {{"reference", RollIn::reference},
                      {"sample", RollIn::sample},
                      {"greedy", RollIn::greedy}},
                     "Prefixes"),
      choice_setting("learner.target", learner.target,
                     {{"gold", Target::gold}, {"optimal", Target::optimal}}, "Next tokens"),
      number_setting("learner.beta", learner.beta, 0, 1,
                     "Chance that the oracle takes a model's step"),
      number_setting("learner.beta_decay", learner.beta_decay, 0, 1,
                     "Multiplies beta after each update"),
      number_setting("learner.smoothing", learner.smoothing, 0, 1, "Label smoothing"),
      number_setting("learner.temperature", learner.temperature, 0, 1000,
                     "Of the targets; 0 is uniform on the set"),
      number_setting("learner.cap_ratio", learner.cap_ratio, 1, 16,
                     "Roll-in steps for each reference token"),
      number_setting("learner.cap_extra", learner.cap_extra, 0, 10000, "Further roll-in steps"),
  };
}

std::vector<Setting> optimizer_settings(ops::AdamOptions& adam, Schedule& schedule) {
  return {
      number_setting("optimizer.learning_rate", schedule.peak, 0, 10, "Adam's, at its peak"),
      number_setting("optimizer.warmup", schedule.warmup, 0, INT_MAX, "Updates to reach the peak"),
      number_setting("optimizer.decay_start", schedule.decay_start, 0, INT_MAX,
                     "Update at which a linear fall starts"),
      number_setting("optimizer.decay_steps", schedule.decay_steps, 0, INT_MAX,
                     "Its length; 0 for no fall"),
      number_setting("optimizer.decay_floor", schedule.decay_floor, 0, 1,
                     "Share of the peak that it ends at"),
      number_setting("optimizer.beta1", adam.beta1, 0, 0.99999, "Memory of the mean"),
      number_setting("optimizer.beta2", adam.beta2, 0, 0.99999, "Memory of the variance"),
      number_setting("optimizer.weight_decay", adam.weight_decay, 0, 10, "Decoupled, as in AdamW"),
      number_setting("optimizer.averaging", adam.averaging, 0, 0.99999,
                     "Memory of the averaged weights that are validated"),
      number_setting("optimizer.clip", adam.clip, 0, 1e9, "Largest gradient norm; 0 for no limit"),
  };
}

std::vector<Setting> run_settings(TrainOptions& train, DecodeOptions& decode) {
  return {
      number_setting("train.steps", train.steps, 1, INT_MAX, "Stop after this update"),
      number_setting("train.batch_size", train.batch_size, 1, 65536, "Utterances in an update"),
      number_setting("train.log_every", train.log_every, 1, INT_MAX, "Updates between log lines"),
      number_setting("train.validate_every", train.validate_every, 1, INT_MAX,
                     "Updates between validations"),
      number_setting("train.checkpoint_every", train.checkpoint_every, 1, INT_MAX,
                     "Updates between checkpoints"),
      number_setting("decode.tokens_per_second", decode.tokens_per_second, 0, 1000,
                     "A transcript is cut off at this rate,"),
      number_setting("decode.extra_tokens", decode.extra_tokens, 1, 10000, "plus this many tokens"),
  };
}

}  // namespace

std::vector<Setting> settings_of(Recipe& recipe) {
  std::vector<Setting> all{
      number_setting("seed", recipe.seed, 0, INT_MAX, "Of all that is random"),
      choice_setting("precision", recipe.precision,
                     {{"auto", std::nullopt},
                      {"fp32", Precision::fp32},
                      {"tf32", Precision::tf32},
                      {"bf16", Precision::bf16}},
                     "On a GPU, where auto is bf16"),
      choice_setting("strategy", recipe.model.general_only, {{"auto", false}, {"general", true}},
                     "Fused kernels where they fit, or none"),
  };
  for (const auto& group :
       {feature_settings(recipe.features, recipe.model),
        model_settings(recipe.model.encoder, recipe.model.decoder), learner_settings(recipe),
        optimizer_settings(recipe.adam, recipe.schedule),
        run_settings(recipe.train, recipe.decode)}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

}  // namespace ocd
