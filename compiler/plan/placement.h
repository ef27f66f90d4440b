// Where each tensor's elements lie. Slices, transposes, reshapes and concatenations become views of
// other tensors' memory wherever strides can say so, and then cost nothing.
#pragma once

#include <set>
#include <vector>

#include "compiler/plan/strides.h"
#include "core/graph/graph.h"

namespace convc {

struct Buffer {
  enum class Kind : std::uint8_t {
    Input,
    Output,
    Constant,
    Arena,
    Band,  // holds only some rows at a time, in a thread's own memory
  };
  Kind kind = Kind::Arena;
  int source = 0;  // the number of an input or output, or a constant's value
  DType type = DType::F32;
  ir::Dim count;
};

struct MemoryLayout {
  std::vector<Buffer> buffers;
  std::map<ir::ValueId, Location> placements;
  std::set<ir::ValueId> views;  // the results of nodes that need no code
};

// Convolutions get their channels next to each other, and the model's inputs and outputs are
// dense. Adds a Map to the graph wherever that takes a copy. With `copies_skips`, a concatenation
// also copies what others read too, so that a skip connection does not keep the whole of it alive.
MemoryLayout place_tensors(ir::Graph& graph, bool copies_skips);

// A loop's state has two places, which take turns. This gives the one that a trip reads.
Buffer carry_buffer(const ir::Value& carry);
Location carry_place(int buffer, const ir::Value& carry, const ir::Dim& trip);

// Whether a layer takes its input in any order of axes. A small, strided stem does: its direct
// algorithm loads one input at a time, and Winograd would not pay for reordering a picture.
bool takes_planes(const Problem& problem);

}  // namespace convc
