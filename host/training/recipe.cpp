#include "host/training/recipe.hpp"

#include <filesystem>
#include <iomanip>
#include <map>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "host/training/recipe_keys.hpp"

namespace ocd {
namespace {

struct BuiltInRecipe {
  std::string_view name;
  std::string_view json;
};

// The build makes this from tools/recipes, so that the command finds them wherever it is.
constexpr BuiltInRecipe kBuiltInRecipes[] = {
#include "built_in_recipes.inc"
};

constexpr const char* kVariantsKey = "compare";

using Values = std::map<std::string, Json>;

/// A run's config.json spells out its roll-in and target. Changing only the name there would
/// otherwise train the old learner under the new one's name.
void require_consistent_learner(const Recipe& recipe) {
  const auto matches = [&](const LearnerPreset& preset) {
    return (preset.roll_in == RollIn::reference) == (recipe.learner.roll_in == RollIn::reference) &&
           preset.expert == recipe.learner.expert && preset.target == recipe.learner.target;
  };
  const LearnerPreset& named = preset_named(recipe.learner_name);
  const auto* meant = std::ranges::find_if(kLearnerPresets, matches);
  if (!matches(named) && meant != kLearnerPresets.end()) {
    throw InputError("learner.name is ", named.name,
                     ", but learner.roll_in, learner.expert and learner.target make it ",
                     meant->name, "; remove the other learner keys, or change the name");
  }
}

void require_workable(const Recipe& recipe) {
  const Learner& learner = recipe.learner;
  if (learner.target == Target::reward) {
    if (learner.roll_in != RollIn::sample || learner.expert == Expert::gold ||
        learner.asks_oracle() || learner.aggregate > 0) {
      throw InputError(
          "policy gradient learns from the model's own fresh samples: it needs "
          "learner.roll_in=sample, learner.beta=0 and learner.aggregate=0");
    }
    if (learner.baseline == Baseline::leave_one_out && learner.samples < 2) {
      throw InputError("learner.baseline=leave-one-out needs learner.samples of 2 or more");
    }
  }
  const FrontEndOptions& front_end = recipe.model.front_end;
  if ((front_end.convolutions > 0 || front_end.conv_lstm > 0) && recipe.model.stack != 1) {
    throw InputError("convolutional layers read single frames: they need features.stack=1, found ",
                     recipe.model.stack);
  }
}

/// Keys are applied in the table's order, so the order in which they were written never matters.
void apply(Values values, Recipe& recipe) {
  for (const Setting& setting : settings_of(recipe)) {
    if (const auto node = values.extract(setting.key)) {
      setting.set(node.mapped());
    }
  }
  if (!values.empty()) {
    throw InputError("unknown key \"", values.begin()->first,
                     "\"; `ocd train --help` lists the keys");
  }
  require_workable(recipe);
}

bool is_group(const std::string& name) {
  Recipe any;
  return std::ranges::any_of(settings_of(any), [&](const Setting& setting) {
    return setting.key.starts_with(name + '.');
  });
}

Json parse_object(std::string_view text) {
  const auto refuse_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 3) {
      throw InputError(
          "expected keys at most two deep, such as {\"train\": {\"steps\": 100}}, and dotted keys "
          "in the rows of \"compare\"");
    }
    return true;
  };
  try {
    Json json =
        Json::parse(text, refuse_depth, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    if (!json.is_object()) {
      throw InputError("expected a JSON object, found ", json.type_name());
    }
    return json;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("not valid JSON: ", what.substr(what.find("] ") + 2));
  }
}

std::string read_recipe(const std::string& file_or_name) {
  const std::filesystem::path path(file_or_name);
  if (std::filesystem::exists(path) && !std::filesystem::is_directory(path)) {
    return read_file(path);
  }
  std::string names;
  for (const auto& [name, json] : kBuiltInRecipes) {
    if (name == file_or_name) {
      return std::string(json);
    }
    names += message(names.empty() ? "" : ", ", name);
  }
  throw InputError("expected a JSON file or a built-in recipe (", names, "), found neither");
}

}  // namespace

Recipe parse_recipe(std::string_view json) {
  Json object = parse_object(json);
  object.erase(kVariantsKey);
  Values values;
  for (const auto& [key, value] : object.items()) {
    if (!value.is_object() || (value.empty() && !is_group(key))) {
      values[key] = value;
      continue;
    }
    for (const auto& [inner_key, inner_value] : value.items()) {
      values[message(key, '.', inner_key)] = inner_value;
    }
  }
  Recipe recipe;
  apply(std::move(values), recipe);
  return recipe;
}

Recipe load_recipe(const std::string& file_or_name, const std::vector<std::string>& assignments) {
  Recipe recipe = with_origin(file_or_name, [&] {
    const Recipe written = parse_recipe(read_recipe(file_or_name));
    require_consistent_learner(written);
    return written;
  });
  Values values;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw InputError("--set: expected KEY=VALUE, found \"", assignment, '"');
    }
    const std::string text = assignment.substr(equals + 1);
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    const bool is_number = !text.empty() && *end == '\0' && std::isfinite(number);
    values[assignment.substr(0, equals)] = is_number ? Json(number) : Json(text);
  }
  with_origin("--set", [&] { apply(std::move(values), recipe); });
  require_consistent_learner(recipe);
  return recipe;
}

std::vector<Variant> load_variants(const std::string& file_or_name) {
  return with_origin(file_or_name, [&] {
    const Json listed = parse_object(read_recipe(file_or_name)).value(kVariantsKey, Json::object());
    if (!listed.is_object() || !std::ranges::all_of(listed, &Json::is_object)) {
      throw InputError(kVariantsKey, R"(: expected names with their keys, such as )",
                       R"({"smoothed": {"learner.name": "mle", "learner.smoothing": 0.1}})");
    }
    std::vector<Variant> variants;
    for (const auto& [name, keys] : listed.items()) {
      variants.push_back({name});
      for (const auto& [key, value] : keys.items()) {
        variants.back().assignments.push_back(
            key + '=' + (value.is_string() ? value.get<std::string>() : value.dump()));
      }
    }
    return variants;
  });
}

std::string to_json_text(const Recipe& recipe) {
  Recipe copy = recipe;
  Json json;
  for (const Setting& setting : settings_of(copy)) {
    std::string pointer = '/' + setting.key;
    std::ranges::replace(pointer, '.', '/');
    json[Json::json_pointer(pointer)] = setting.get();
  }
  return json.dump(2) + '\n';
}

std::vector<std::string> differing_keys(const Recipe& one, const Recipe& other) {
  Recipe copies[] = {one, other};
  const std::vector<Setting> others = settings_of(copies[1]);
  std::vector<std::string> keys;
  for (std::size_t i = 0; const Setting& setting : settings_of(copies[0])) {
    if (setting.get() != others[i++].get()) {
      keys.push_back(setting.key);
    }
  }
  return keys;
}

std::string describe_settings() {
  Recipe defaults;
  std::string lines;
  for (const Setting& setting : settings_of(defaults)) {
    const Json value = setting.get();
    lines +=
        message("  ", std::left, std::setw(29), setting.key, std::setw(14),
                value.is_string() ? value.get<std::string>() : value.dump(), setting.help, '\n');
  }
  return lines;
}

}  // namespace ocd
