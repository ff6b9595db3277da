#pragma once

#include <string>

#include "common/schema/node.h"

namespace gpurun::schema {

/// Carries out one `--set KEY=VALUE`. KEY is names and list positions joined by dots, with double
/// quotes around a name that holds a dot or `=`. Whether the key exists is left to the schema.
void apply_set(Node& document, const std::string& argument);

/// The same for a value that is parsed already, and keeps its places. Returns what it replaces.
Node set_value(Node& document, const std::string& key, Node value);

}  // namespace gpurun::schema
