
/* A matrix product in F16 whose operands go from the cache straight to registers. It starts sooner
 * than product.cl's, and its tiles are smaller, which suits a layer with few rows or few columns.
 *
 * A warp has WARP_TILES tiles of 16 rows, in one panel. SPLITS warps share their rows, and take the
 * steps of 32 terms in turn. Each loads AHEAD steps before it multiplies them. */
#define WARP_ROWS (2 * WARP_TILES)
#define WIDTH (COLUMNS / 4)
#define TURNS DIVIDE_UP(CHUNKS, 4 * SPLITS)
#define VECTORS (WIDTH / LANES)

INLINE uint4 OWN(operand)($(parameters), int panel, int row, int chunk, bool is_needed) {
#if $(copies)
  const __global uint4* from;
  bool exists;
  OWN(locate)($(arguments), panel, row, chunk, &from, &exists);
  return is_needed && exists ? *from : 0;
#else
  $(operand) halves[8];
  OWN(gather)($(arguments), panel, row, chunk, halves);
  return is_needed ? CHUNK(halves) : 0;
#endif
}

INLINE void OWN(finish_vector)($(parameters), int rows, int panel, int row, int vector, const float* sums) {
  $(values) values[LANES];
  OWN(finish)($(arguments), panel, min(row, rows - 1), vector * 4 + ITEM % 4, sums, values);
  if (row < rows) OWN(store)($(arguments), panel, row, vector * 4 + ITEM % 4, values);
}

#if JOINS_GROUPS
/* A weight of -0 stands for another group's input, and makes NaN of an infinity there. So a vector
 * with a NaN is summed again without those. */
INLINE void OWN(sum_own_group)($(parameters), int panel, int row, int vector, float* sums) {
  UNROLL for (int lane = 0; lane < LANES; ++lane) sums[lane] = 0;
  UNROLL_BY(1) for (int term = 0; term < 8 * CHUNKS; ++term) {
    const uint4 chunk = OWN(operand)($(arguments), panel, row, term / 8, true);
    const uint2 words = term & 4 ? chunk.zw : chunk.xy;
    const float input = widen_half((term & 2 ? words.y : words.x) >> term % 2 * 16);
    UNROLL for (int lane = 0; lane < LANES; ++lane) {
      const int column = (vector * LANES + lane) / 2 * 8 + ITEM % 4 * 2 + lane % 2;
      const ushort weight = ((const __global ushort*)weights)[((panel * CHUNKS + term / 8) * COLUMNS + column) * 8 + term % 8];
      if (weight != 0x8000) sums[lane] += input * widen_half(weight);
    }
  }
}
#endif

KERNEL $(head) {
  __local float partial[SPLITS > 1 ? MOST_ITEMS * WARP_ROWS * WIDTH : 1];
  BEGIN_KERNEL;
$(offsets)
  const uint item = ITEM, split = item / 32 % SPLITS, panel = (uint)GROUP % PANELS, g = item % 32 / 4;
  const int first_row = ((uint)GROUP / PANELS * (MOST_ITEMS / 32 / SPLITS) + item / 32 / SPLITS) * 8 * WARP_ROWS + g;
  const __global uint4* const columns = (const __global uint4*)weights + (size_t)panel * CHUNKS * COLUMNS + g;
  float sums[WARP_ROWS][WIDTH] = {{0}};
  UNROLL_BY(1) for (int first = 0; first < TURNS; first += AHEAD) {
    uint4 left[AHEAD][WARP_ROWS], right[AHEAD][COLUMNS / 8];
    UNROLL for (int turn = 0; turn < AHEAD; ++turn) {
      const uint wanted = ((first + turn) * SPLITS + split) * 4 + item % 4;
      const bool exists = CHUNKS % (4 * SPLITS * AHEAD) == 0 || wanted < CHUNKS;
      const uint chunk = exists ? wanted : 0;
      UNROLL for (int i = 0; i < COLUMNS / 8; ++i) right[turn][i] = exists ? columns[chunk * COLUMNS + 8 * i] : 0;
      UNROLL for (int i = 0; i < WARP_ROWS; ++i)
        left[turn][i] = OWN(operand)($(arguments), panel, min(first_row + 8 * i, rows - 1), chunk, exists);
    }
    UNROLL for (int turn = 0; turn < AHEAD; ++turn) {
      UNROLL for (int i = 0; i < WARP_TILES * COLUMNS / 8; ++i) {
        const int row = i % WARP_TILES * 2, block = i / WARP_TILES;
        OWN(multiply_chunks)(lanes, sums[row] + 2 * block, sums[row + 1] + 2 * block, left[turn][row],
                             left[turn][row + 1], right[turn][block]);
      }
    }
  }
#if JOINS_GROUPS
  uint spoiled = 0;
  UNROLL for (int i = 0; i < WARP_ROWS * VECTORS; ++i) {
    const float* const own = sums[i / VECTORS] + i % VECTORS * LANES;
    float total = 0;
    UNROLL for (int lane = 0; lane < LANES; ++lane) total += own[lane];
    spoiled |= (uint)isnan(total) << i;
    if (!isnan(total)) OWN(finish_vector)($(arguments), rows, panel, first_row + i / VECTORS * 8, i % VECTORS, own);
  }
  for (int i = 0; spoiled != 0; ++i, spoiled >>= 1) {
    if (spoiled % 2 == 0) continue;
    const int row = first_row + i / VECTORS * 8;
    OWN(sum_own_group)($(arguments), panel, min(row, rows - 1), i % VECTORS, sums[0]);
    OWN(finish_vector)($(arguments), rows, panel, row, i % VECTORS, sums[0]);
  }
#elif SPLITS == 1
  UNROLL for (int i = 0; i < WARP_ROWS * VECTORS; ++i)
    OWN(finish_vector)($(arguments), rows, panel, first_row + i / VECTORS * 8, i % VECTORS, sums[i / VECTORS] + i % VECTORS * LANES);
#else
  __local float* const own = partial + item / 32 / SPLITS * SPLITS * (WARP_ROWS * WIDTH * 32) + item % 32;
  UNROLL for (int i = 0; i < WARP_ROWS * WIDTH; ++i) own[(i * SPLITS + split) * 32] = sums[i / WIDTH][i % WIDTH];
  SYNC;
  UNROLL for (int first = 0; first < WARP_ROWS * VECTORS; first += SPLITS) {
    const uint task = first + split;
    if (task >= WARP_ROWS * VECTORS) break;
    float totals[LANES] = {0};
    UNROLL for (int i = 0; i < LANES * SPLITS; ++i) totals[i / SPLITS] += own[(task * LANES * SPLITS + i) * 32];
    OWN(finish_vector)($(arguments), rows, panel, first_row + task / VECTORS * 8, task % VECTORS, totals);
  }
#endif
}
