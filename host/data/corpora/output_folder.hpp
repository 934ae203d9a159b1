// Keeps the preparation of a corpus from destroying files that are not its own.
#pragma once

#include <filesystem>
#include <vector>

namespace ocd {

/// Makes way for `files`, which are relative to `folder`: removes the files that the last call
/// claimed, records the new ones in `folder`/.ocd-prepared, and creates the folders that they need.
/// If any other file is in the way, or one of the `inputs` would be removed, it throws InputError
/// and changes nothing.
void claim_output_files(const std::filesystem::path& folder,
                        const std::vector<std::filesystem::path>& files,
                        const std::vector<std::filesystem::path>& inputs = {});

}  // namespace ocd
