// Pictures for the commands: from files or at random, and as a graph's inputs.
#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "runtime/include/convc/picture.h"

namespace convc {

struct Frame {
  int width = 0, height = 0;
  std::vector<std::byte> bytes;  // as convc_dense_picture() takes them
  std::optional<convc_region> region{};
};

// Reads PNG, JPEG, or a .npy of bytes in this format. Throws InputError, naming the file.
Frame read_frame(const std::filesystem::path& path, PictureFormat format);
Frame frame_of_array(Array array, PictureFormat format);

std::size_t frame_bytes(PictureFormat format, int width, int height);

// The graph's inputs that stand for this picture. Sizes that the model leaves open follow the
// frame's, unless `at_typical_size`. Throws InputError for a bad region.
std::vector<Array> arrays_of(const ir::Graph& graph, const ir::Picture& picture, const Frame& frame,
                             bool at_typical_size = false);

}  // namespace convc
