#pragma once

#include <vector>

#include "host/training/recipe.hpp"
#include "host/training/setting.hpp"

namespace ocd {

/// Every key, bound to `recipe`, in the order in which values are applied.
std::vector<Setting> settings_of(Recipe& recipe);

}  // namespace ocd
