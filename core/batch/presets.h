// The variants that a user has saved under a name, for both programs.
#pragma once

#include "core/batch/batch.h"
#include "core/report/table.h"

namespace ql {

/// Where the preset of that name is kept, or would be. Throws for a name that no file can have.
Path preset_path(const std::string& name);
/// In natural order.
std::vector<std::string> preset_names();
/// The file of a saved preset by its name, or else that path.
Path preset_file(const std::string& name_or_path);
BatchVariant load_preset(const std::string& name_or_path);
/// Under the variant's name.
Path save_preset(const BatchVariant& variant, bool replace);

/// A preset that cannot be read is a row that says why.
Table preset_table();

}  // namespace ql
