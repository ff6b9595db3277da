#pragma once

#include <string>

#include "trainer/spec/schema/node.h"

namespace gpurun::schema {

/// Carries out one `--set KEY=VALUE`. KEY is names and list positions joined by dots, with double
/// quotes around a name that holds a dot or `=`. Whether the key exists is left to the schema.
void apply_set(Node& document, const std::string& argument);

}  // namespace gpurun::schema
