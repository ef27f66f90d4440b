// Where a layer stands between the limits of arithmetic and of memory.
#pragma once

#include "core/layer/problem.h"
#include "core/layer/target.h"

namespace convc {

// The bytes that one run must move: each tensor once, and the packed weights.
double least_traffic(const Problem& problem, double packed_bytes);

// Layers whose speed on a device gives its roofs: a dense matrix product in the types of `like`,
// and a scaling of a tensor that is larger than the caches.
Problem arithmetic_probe(const Problem& like, const Target& target);
Problem memory_probe();

}  // namespace convc
