// Software prefetch, spread evenly over the product's innermost loop.
//
// Copies, transforms and stores touch memory in bursts and the product hardly at all, so without
// this, time spent waiting for memory adds to the arithmetic instead of hiding behind it.
#pragma once

#include "schedules/lowering.h"

namespace convc {

struct Prefetch {
  std::string rare_stage;  // reads weights too, but is left as it is
  int weights_per_step = 0;

  // `tiles` register tiles in turn read the same span of weights, and each fetches its share of
  // the next span. A span of 0 turns this off.
  int weights_span = 0;
  int tiles = 1;
  std::vector<std::string> tile_loops;  // suffixes of loop names

  // Each register tile fetches the rows of the next from this buffer. An empty name turns this off.
  std::string operands;
  int tile_rows = 1;
  int row_pitch = 0;  // in elements
  int step = 1;       // elements of a row that one step reads

  // With Format::packs_taps the product reads this buffer instead, and in each turn of `run_loop`
  // it fetches the taps of the next.
  std::string weights = kWeightsBuffer;
  std::string run_loop;  // the suffix of its name; empty turns this off
  int run_bytes = 0;
  double run_products = 1;  // steps of a register tile

  // Blocks advance through the images roughly in memory order, so each task fetches an equal
  // slice of them, some way ahead.
  int element_bytes = 1;
  int blocks_ahead = 1;
  struct Slice {
    std::string buffer;
    double bytes = 0;  // per block
    int planes = 1;    // above 1, it is a piece of each channel's plane
  };
  std::vector<Slice> slices;
  double products = 1;  // steps of a register tile, per block
};

Lowering::Pass prefetch_ahead(const Prefetch& prefetch);

// For passes that place their own prefetches. Addresses are 64-bit integers.
constexpr int kCacheLine = 64;
Halide::Expr address_of(const std::string& buffer);
Halide::Internal::Stmt fetch(const Halide::Expr& address);

}  // namespace convc
