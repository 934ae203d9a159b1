#include "host/training/recipe_keys.hpp"

#include <climits>

namespace ocd {
namespace {

constexpr int kMaxWidth = 8192;

std::vector<Setting> feature_settings(Recipe& recipe) {
  FeatureOptions& features = recipe.features;
  const Choices<Scope> scopes{
      {"global", Scope::global}, {"speaker", Scope::speaker}, {"utterance", Scope::utterance}};
  return {
      number_setting("features.sample_rate", features.sample_rate, 1000, 192000,
                     "Audio is resampled to this, in Hz"),
      number_setting("features.mel_bins", features.mel_bins, 1, 512, "Log-mel energies in a frame"),
      number_setting("features.window_ms", features.window_ms, 1, 200, "Length of a frame"),
      number_setting("features.hop_ms", features.hop_ms, 1, 200, "Distance between frames"),
      number_setting("features.stack", recipe.model.stack, 1, 64,
                     "Frames in one step of the encoder"),
      number_setting("features.deltas", recipe.model.deltas, 0, 2,
                     "1 adds deltas, and 2 their deltas"),
      choice_setting("features.mean", recipe.normalisation.mean, scopes, "Whose mean is removed"),
      choice_setting("features.deviation", recipe.normalisation.deviation, scopes,
                     "Whose deviation divides"),
      choice_setting("tokens.kind", recipe.tokens.subwords,
                     {{"characters", std::nullopt},
                      {"bpe", SubwordKind::bpe},
                      {"unigram", SubwordKind::unigram}},
                     "What the model writes"),
      number_setting("tokens.size", recipe.tokens.size, 2, 1000000, "Subwords to learn"),
  };
}

std::vector<Setting> augment_settings(ops::Augmentation& augment) {
  return {
      number_setting("augment.speed", augment.speed, 0, 0.5,
                     "Largest change of speed, with pitch, as a share"),
      number_setting("augment.tempo", augment.tempo, 0, 0.5,
                     "Largest change of duration, as a share"),
      number_setting("augment.warp", augment.warp, 0, 64, "Largest shift of the spectrum, in bins"),
      number_setting("augment.gain", augment.gain, 0, 60, "Largest change of level, in dB"),
      number_setting("augment.band", augment.band, 0, 512, "Widest masked band, in bins"),
      number_setting("augment.bands", augment.bands, 0, 64, "Masked bands"),
      number_setting("augment.gap", augment.gap, 0, 1000, "Longest masked gap, in frames"),
      number_setting("augment.gap_period", augment.gap_period, 1, 100000, "Frames for each gap"),
  };
}

std::vector<Setting> model_settings(RecogniserOptions& model) {
  FrontEndOptions& front_end = model.front_end;
  EncoderOptions& encoder = model.encoder;
  DecoderOptions& decoder = model.decoder;
  return {
      number_setting("encoder.convolutions", front_end.convolutions, 0, 8,
                     "Of 3 x 3 and stride 2, before the rest"),
      number_setting("encoder.channels", front_end.channels, 1, 1024, "Of each convolution"),
      number_setting("encoder.conv_lstm", front_end.conv_lstm, 0, 1024,
                     "Channels in each direction; 0 for no such layer"),
      choice_setting("encoder.cell", encoder.cell, {{"lstm", Cell::lstm}, {"gru", Cell::gru}},
                     "Cell"),
      number_setting("encoder.layers", encoder.layers, 1, 32, "Bidirectional layers"),
      number_setting("encoder.hidden", encoder.hidden, 1, kMaxWidth, "Units in each direction"),
      number_setting("encoder.dropout", encoder.dropout, 0, 0.95, "Share dropped after each layer"),
      number_setting("encoder.projection", encoder.projection, 0, kMaxWidth,
                     "Width between layers; 0 for none"),
      number_setting("encoder.norm_group", encoder.norm_group, 1, 65536,
                     "Utterances that share batch norm's statistics"),
      number_setting("encoder.ctc_weight", model.ctc_weight, 0, 100, "Of an auxiliary CTC loss"),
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

/// Choosing a name also chooses its roll-in, expert and target, which later keys may change. So it
/// does with beta, when moving to or from a learner that has a schedule of its own.
Setting preset_setting(Recipe& recipe) {
  Choices<std::string_view> names;
  for (const LearnerPreset& preset : kLearnerPresets) {
    names.emplace_back(preset.name, preset.name);
  }
  Setting setting = choice_setting("learner.name", recipe.learner_name, names, "A preset");
  setting.set = [&recipe, set_name = setting.set](const Json& value) {
    const LearnerPreset& before = preset_named(recipe.learner_name);
    set_name(value);
    const LearnerPreset& preset = preset_named(recipe.learner_name);
    recipe.learner.roll_in = preset.roll_in;
    recipe.learner.expert = preset.expert;
    recipe.learner.target = preset.target;
    if (&preset != &before && (preset.beta.start > 0 || before.beta.start > 0)) {
      recipe.learner.beta = preset.beta;
    }
  };
  return setting;
}

std::vector<Setting> roll_in_settings(Recipe& recipe) {
  Learner& learner = recipe.learner;
  return {
      preset_setting(recipe),
      choice_setting("learner.roll_in", learner.roll_in,
                     {{"reference", RollIn::reference},
                      {"sample", RollIn::sample},
                      {"greedy", RollIn::greedy}},
                     "Prefixes"),
      choice_setting(
          "learner.expert", learner.expert,
          {{"any", Expert::any}, {"likeliest", Expert::likeliest}, {"gold", Expert::gold}},
          "Its step, with chance beta"),
      number_setting("learner.beta", learner.beta.start, 0, 1, "That chance at the start"),
      number_setting("learner.beta_floor", learner.beta.floor, 0, 1, "and at the end"),
      choice_setting("learner.schedule", learner.beta.decay,
                     {{"exponential", Decay::exponential},
                      {"linear", Decay::linear},
                      {"inverse-sigmoid", Decay::sigmoid}},
                     "Of beta"),
      number_setting("learner.beta_decay", learner.beta.factor, 0, 1,
                     "Exponential: the factor for each update"),
      number_setting("learner.beta_steps", learner.beta_steps, 1, INT_MAX,
                     "Linear: updates to reach the floor"),
      number_setting("learner.beta_k", learner.beta_k, 1, 1e9,
                     "Inverse sigmoid: k / (k + exp(update / k))"),
      number_setting("learner.aggregate", learner.aggregate, 0, 1000,
                     "Past roll-ins kept for each utterance"),
      number_setting("learner.replay", learner.replay, 0, 1, "Chance of training on one of them"),
      number_setting("learner.cap_ratio", learner.cap_ratio, 1, 16,
                     "Roll-in steps for each reference token"),
      number_setting("learner.cap_extra", learner.cap_extra, 0, 10000, "Further roll-in steps"),
  };
}

std::vector<Setting> target_settings(Learner& learner) {
  return {
      choice_setting("learner.target", learner.target,
                     {{"gold", Target::gold},
                      {"optimal", Target::optimal},
                      {"likeliest", Target::likeliest},
                      {"shortest", Target::shortest},
                      {"same-words", Target::same_words},
                      {"reward", Target::reward}},
                     "Next tokens"),
      number_setting("learner.smoothing", learner.smoothing, 0, 1, "Label smoothing"),
      number_setting("learner.temperature", learner.temperature, 0, 1000,
                     "Of the targets; 0 is uniform on the set"),
      number_setting("learner.samples", learner.samples, 1, 64,
                     "Policy gradient's, of each utterance"),
      choice_setting(
          "learner.baseline", learner.baseline,
          {{"leave-one-out", Baseline::leave_one_out}, {"self-critical", Baseline::self_critical}},
          "Its baseline"),
      number_setting("learner.gold_weight", learner.gold_weight, 0, 1000,
                     "Of the reference's likelihood beside it"),
  };
}

std::vector<Setting> optimizer_settings(ops::AdamOptions& adam, Schedule& schedule,
                                        WeightNoise& noise) {
  return {
      number_setting("optimizer.learning_rate", schedule.peak, 0, 10, "Adam's, at its peak"),
      number_setting("optimizer.warmup", schedule.warmup, 0, INT_MAX, "Updates to reach the peak"),
      number_setting("optimizer.decay_start", schedule.decay_start, 0, INT_MAX,
                     "Update at which a linear fall starts"),
      number_setting("optimizer.decay_steps", schedule.decay_steps, 0, INT_MAX,
                     "Its length; 0 for no fall"),
      number_setting("optimizer.decay_floor", schedule.decay_floor, 0, 1,
                     "Share of the peak that it ends at"),
      number_setting("optimizer.patience", schedule.patience, 0, INT_MAX,
                     "Validations with no better CER before a drop; 0 for none"),
      number_setting("optimizer.patience_start", schedule.patience_start, 0, INT_MAX,
                     "Update after which they count"),
      number_setting("optimizer.drop_factor", schedule.drop_factor, 0, 1,
                     "Multiplies the rate at a drop"),
      number_setting("optimizer.most_drops", schedule.most_drops, 1, 100, "Drops in a run"),
      number_setting("optimizer.weight_noise", noise.deviation, 0, 10, "Its deviation"),
      number_setting("optimizer.weight_noise_start", noise.start, 0, INT_MAX,
                     "First update with it"),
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
      number_setting("decode.beam", decode.beam.width, 1, kMaxBeam, "The default of --beam"),
      number_setting("decode.length_exponent", decode.beam.length_exponent, 0, kMaxLengthExponent,
                     "The default of --length-exponent"),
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
       {feature_settings(recipe), augment_settings(recipe.model.augmentation),
        model_settings(recipe.model), roll_in_settings(recipe), target_settings(recipe.learner),
        optimizer_settings(recipe.adam, recipe.schedule, recipe.weight_noise),
        run_settings(recipe.train, recipe.decode)}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

}  // namespace ocd
