// The kernels of Winograd's two transforms.
#include "schedules/opencl/nest.h"
#include "schedules/opencl/tiling.h"

namespace convc::gpu {
namespace {

using dim::c, dim::x, dim::y, dim::n, dim::lane, dim::vector, dim::panel;
using dim::tile, dim::u, dim::v, dim::i, dim::piece_x, dim::piece_y;
using Halide::Func;
using Halide::MemoryType;

constexpr int kTransformItems = 128;

class Transforms {
 public:
  Transforms(const Problem& problem, const Format& format, int lanes, Lowering& lowering)
      : problem_(problem),
        format_(format),
        g_(problem, format),
        lanes_(lanes),
        lowering_(lowering),
        s_(lowering.stages),
        o_(s_.loops),
        store_(s_.output.update()) {}

  void arrange(WinogradStages& w, int pass_tiles, bool transposes) {
    const Loop in_pass = split_off(store_, o_.n, pass_tiles);
    const Halide::LoopLevel pass(s_.output, o_.n);
    w.transformed_input.compute_at(pass)
        .bound(c, 0, g_.source_channels)
        .bound_storage(tile, pass_tiles);
    w.output_rows.bound(i, 0, format_.tile_width).bound_extent(panel, 1);
    if (transposes) {
      transform_input_transposing(w);
      transform_output_transposing(w, in_pass);
    } else {
      transform_input_in_registers(w);
      transform_output_in_registers(w, in_pass);
    }
    if (w.inspection) arrange_inspection(problem_, g_, pass, pass_tiles, lowering_);
    s_.total.compute_at(pass)
        .bound(lane, 0, format_.lanes)
        .bound(vector, 0, format_.vectors)
        .bound(panel, 0, g_.panels)
        .reorder_storage(lane, vector, panel, x, y, n)
        .bound_storage(x, pass_tiles);
  }

 private:
  void transform_input_in_registers(WinogradStages& w) const {
    const int lanes = largest_divisor(g_.source_channels, lanes_);
    const int channel_items = std::min(g_.source_channels / lanes, 32);
    Func input = w.transformed_input;
    const Loop in_vector = split_off(input, c, lanes);
    const Loop channel_item = split_off(input, c, channel_items);
    const Loop tile_item = split_off(input, tile, kTransformItems / channel_items);
    const Nest nest{{u, v}, {}, {channel_item, tile_item}, {}, {c, piece_x, piece_y, tile}};
    nest.apply(input, in_vector);
    w.input_columns.compute_at(input, channel_item.var)
        .store_in(MemoryType::Register)
        .bound_extent(c, lanes)
        .bound_extent(tile, 1);
    Nest{{v, i}, {}, {}, {}, {}}.apply(w.input_columns, c);
  }

  void transform_output_in_registers(WinogradStages& w, const Loop& tiles) {
    const int lanes = largest_divisor(format_.lanes, lanes_);
    const int column_items = format_.panel_width() / lanes;
    const Loop tile_item = split_off(store_, tiles, std::max(kTransformItems / column_items, 1));
    const Loop in_vector = split_off(store_, o_.lane, lanes);
    const Nest nest{{o_.x, o_.y}, {}, {o_.lane, o_.vector, tile_item}, {}, {o_.panel, tiles}};
    nest.apply(store_.reorder(o_.panel, tiles, o_.n), in_vector,
               stores_vectors(problem_, format_, g_));
    w.output_rows.compute_at(s_.output, o_.lane)
        .store_in(MemoryType::Register)
        .bound_extent(lane, lanes)
        .bound_extent(vector, 1)
        .bound_extent(tile, 1);
    Nest{{i, v}, {}, {}, {}, {}}.apply(w.output_rows, lane);
    if (w.mending) arrange_mending({s_.output, o_.lane}, lanes, format_.tile_width, lowering_);
  }

  // Work-items run along the image's rows for one half of a transform, and along channels for the
  // other.
  void transform_input_transposing(WinogradStages& w) const {
    const int channels = largest_divisor(g_.source_channels, kTransposedChannels);
    Func input = w.transformed_input;
    const Loop channel_item = split_off(input, c, channels);
    const Loop tile_item = split_off(input, tile, kTransposedTiles);
    const Nest nest{{v}, {}, {channel_item, tile_item}, {}, {c, piece_x, piece_y, tile}};
    nest.apply(input, u, false);
    Func columns = w.input_columns.compute_at(input, c)
                       .store_in(MemoryType::GPUShared)
                       .reorder_storage(i, tile, c, v)
                       .bound_storage(i, g_.width.points() | 1)
                       .bound_extent(c, channels)
                       .bound_extent(tile, kTransposedTiles);
    const int spare = kTransposedChannels / g_.width.points();
    const Loop share = split_off(columns, c, largest_divisor(channels, spare));
    Nest{{c}, {}, {i, tile, share}, {}, {}}.apply(columns, v, false);
  }

  void transform_output_transposing(WinogradStages& w, const Loop& tiles) {
    const int vectors = largest_divisor(format_.vectors, kTransposedChannels / format_.lanes);
    const Loop tile_item = split_off(store_, tiles, kTransposedTiles);
    const Loop in_group = split_off(store_, o_.vector, vectors);
    const int spare = kTransposedChannels / format_.tile_width;
    const Loop share = split_off(store_, in_group, largest_divisor(vectors, spare));
    const Nest nest{{o_.y}, {in_group}, {o_.x, tile_item, share}, {}, {o_.vector, o_.panel, tiles}};
    nest.apply(store_.reorder(o_.panel, tiles, o_.n), o_.lane, false);
    w.output_rows.compute_at(s_.output, o_.vector)
        .store_in(MemoryType::GPUShared)
        .reorder_storage(i, tile, lane, vector, v)
        .bound_storage(i, format_.tile_width | 1)
        .bound(lane, 0, format_.lanes)
        .bound_extent(vector, vectors)
        .bound_extent(tile, kTransposedTiles);
    Nest{{v}, {}, {lane, vector, tile}, {}, {}}.apply(w.output_rows, i, false);
    if (w.mending) arrange_mending({s_.output, in_group.rvar}, format_.lanes, 1, lowering_);
  }

  const Problem& problem_;
  const Format& format_;
  const Geometry g_;
  const int lanes_;
  Lowering& lowering_;
  Stages& s_;
  const OutputLoops& o_;
  Halide::Stage store_;
};

}  // namespace

void arrange_transforms(const Problem& problem, const Format& format, int lanes, int pass_tiles,
                        Lowering& lowering) {
  Transforms(problem, format, lanes, lowering)
      .arrange(lowering.stages.winograd.value(), pass_tiles,
               problem.layout == Layout::NCHW && !lowering.is_fallback);
}

}  // namespace convc::gpu
