
/* A matrix product on tensor cores. All that it knows of convolution is in pieces.cl.
 *
 *   for each tile of ROWS rows by one panel:
 *     for each stage of the reduction:
 *       copy its operand and weights into the next free buffer of local memory
 *       each team multiplies its rows
 *     each work-item finishes and stores its sums
 */
#define COPIERS (128 * (CONVC_TENSOR_CORES == WGMMA ? COPYING_TEAMS : TEAMS))
#define FIRST_ROW(tile) ((tile) / PANELS * ROWS)
#if TAPS > 1
#define TAP_STAGES (TAP_CHUNKS / STAGE_CHUNKS)
#define FIRST_CHUNK(stage) ((stage) / TAP_STAGES * (TAPS * TAP_CHUNKS) + (stage) % TAP_STAGES * STAGE_CHUNKS)
#define TILED_ROWS (rows / LINE_STEPS * (LINE_STEPS + HALO))
#define IS_HALO(row) ((uint)(row) % (LINE_STEPS + HALO) >= LINE_STEPS)
#define WITHOUT_HALOS(row) ((row) - (int)((uint)((row) + HALO) / (LINE_STEPS + HALO)) * HALO)
#else
/* The last stage ends with the reduction, and has zeros for what the one before it covered. */
#define FIRST_CHUNK(stage) min((stage) * STAGE_CHUNKS, CHUNKS - STAGE_CHUNKS)
#define TILED_ROWS rows
#define IS_HALO(row) false
#define WITHOUT_HALOS(row) (row)
#endif
#define STAGE_WEIGHTS(tile, stage, tap) \
  ((const __global uint4*)weights +     \
   (size_t)((tile) % PANELS * CHUNKS + FIRST_CHUNK(stage) + (tap) * TAP_CHUNKS) * CHUNK_WEIGHTS)

INLINE void OWN(copy_chunk)($(parameters), int panel, int row, int chunk, bool is_new,
    bool is_wanted, __local uint4* place) {
  if (TAPS > 1) row &= INT_MAX;
#if $(copies)
  const __global uint4* from;
  bool exists;
  OWN(locate)($(arguments), panel, row, chunk, &from, &exists);
  if (PADDING != 0 && is_new && !exists) {
    if (is_wanted) *place = (uint4)(PADDING);
  } else {
    OWN(copy)(place, from, is_new && exists, is_wanted);
  }
#else
  if (!is_wanted) return;
  $(operand) elements[16 / sizeof($(operand))];
  OWN(gather)($(arguments), panel, row, chunk, elements);
  const uint4 bytes = (uint4)(WORD_OF(elements, 0), WORD_OF(elements, 1), WORD_OF(elements, 2), WORD_OF(elements, 3));
  *place = is_new ? bytes : (uint4)(0);
#endif
}

/* Neighbouring work-items take a row's chunks if those lie together, and else neighbouring rows. */
INLINE void OWN(copy_operand)($(parameters), int rows, int tile, int stage, uint copier,
    __local uint4* to) {
  UNROLL for (uint first = 0; first < OPERAND_SIZE; first += COPIERS) {
#if $(copies) || HAS_WIDE_PIXELS
    const uint in_tile = first / ROW_CHUNKS + copier / ROW_CHUNKS;
    const uint in_stage = copier % ROW_CHUNKS;
#else
    const uint in_tile = (first % OPERAND_ROWS + copier) % OPERAND_ROWS;
    const uint in_stage = first / OPERAND_ROWS + (first % OPERAND_ROWS + copier) / OPERAND_ROWS;
#endif
    const int tiled = FIRST_ROW(tile) + (int)in_tile, chunk = FIRST_CHUNK(stage) + (int)in_stage;
    const bool is_wanted = (first + COPIERS <= OPERAND_SIZE || first + copier < OPERAND_SIZE) &&
                           (ROW_CHUNKS == STAGE_CHUNKS || in_stage < STAGE_CHUNKS) && !IS_HALO(tiled);
    OWN(copy_chunk)($(arguments), tile % PANELS, min(WITHOUT_HALOS(tiled), rows - 1), chunk,
                    CHUNKS % STAGE_CHUNKS == 0 || chunk >= stage * STAGE_CHUNKS, is_wanted,
                    to + PLACE(in_tile, in_stage));
  }
#if TAPS > 1
  /* A halo is what the last tap reads for the end of its line. */
  enum { LINES = (OPERAND_ROWS - 1) / (LINE_STEPS + HALO) + 2 };
  UNROLL for (uint first = 0; first < LINES * HALO; first += COPIERS / ROW_CHUNKS) {
    const uint task = first + copier / ROW_CHUNKS, in_stage = copier % ROW_CHUNKS;
    const uint line = (uint)FIRST_ROW(tile) / (LINE_STEPS + HALO) + task / HALO;
    const uint row = (line + 1) * LINE_STEPS - HALO + task % HALO;
    const uint in_tile = row + (line + 1) * HALO - FIRST_ROW(tile);
    OWN(copy_chunk)($(arguments), tile % PANELS, min((int)row, rows - 1),
                    FIRST_CHUNK(stage) + (TAPS - 1) * TAP_CHUNKS + (int)in_stage, true,
                    in_tile < OPERAND_ROWS && in_stage < STAGE_CHUNKS, to + PLACE(in_tile, in_stage));
  }
#endif
}

/* Tensor cores round their sums towards zero, so with split operands they sum only one stage. TF32X3
 * has its small products first, so that only a third of its additions lose anything. */
INLINE void OWN(multiply_stage)(const __local uint4* memory, int buffer,
    $(sums) sums[TEAM_TILES][COLUMNS / 2]) {
  enum { TAP_STEPS = STAGE_CHUNKS / STEP_CHUNKS, STEPS = TAPS * TAP_STEPS };
  const int first_row = get_local_id(0) / 128 * (TEAM_TILES * 64);
  const uint weights = LOCAL_PLACE(memory) + WEIGHTS_AT(buffer);
  OWN(left) left[TEAM_TILES][STEPS];
  UNROLL for (int i = 0; i < TEAM_TILES * STEPS; ++i) {
    OWN(prepare_left)(memory, buffer, first_row + i / STEPS * 64 + i % STEPS / TAP_STEPS * TAP_SPACING,
                      i % TAP_STEPS * STEP_CHUNKS, left[i / STEPS][i % STEPS]);
  }
#if IS_SPLIT
  float own[TEAM_TILES][COLUMNS / 2];
  AWAIT_TURN;
  BEGIN_PRODUCTS;
  UNROLL for (int i = 0; i < TEAM_TILES * STEPS; ++i) {
    const int step = i / TEAM_TILES, tile = i % TEAM_TILES;
    if (step == 0) {
      MULTIPLY(own[tile], left[tile][step][1], WEIGHTS_DESCRIPTOR(weights, 4 * step), 0);
    } else {
      MULTIPLY(own[tile], left[tile][step][1], WEIGHTS_DESCRIPTOR(weights, 4 * step), 1);
    }
    MULTIPLY(own[tile], left[tile][step][0], WEIGHTS_DESCRIPTOR(weights, 4 * step + 1), 1);
#if ARITHMETIC == TF32X3
  }
  UNROLL for (int i = 0; i < TEAM_TILES * STEPS; ++i) {
    const int step = i / TEAM_TILES, tile = i % TEAM_TILES;
#endif
    MULTIPLY(own[tile], left[tile][step][0], WEIGHTS_DESCRIPTOR(weights, 4 * step), 1);
  }
  END_PRODUCTS;
  PASS_TURN;
  AWAIT_PRODUCTS(0);
  UNROLL for (int tile = 0; tile < TEAM_TILES; ++tile) {
    PIN(own[tile]);
    UNROLL for (int i = 0; i < COLUMNS / 2; ++i) sums[tile][i] += own[tile][i];
  }
#else
  BEGIN_PRODUCTS;
  UNROLL for (int i = 0; i < TEAM_TILES * STEPS; ++i) {
    const int step = i / TEAM_TILES, tile = i % TEAM_TILES;
    MULTIPLY(sums[tile], left[tile][step][0], WEIGHTS_DESCRIPTOR(weights, 2 * step), 1);
  }
  END_PRODUCTS;
#endif
}

/* Several vectors are finished before any is stored, so that their loads can overlap. */
INLINE void OWN(finish_tile)($(parameters), int rows, int tile,
    $(sums) sums[TEAM_TILES][COLUMNS / 2]) {
  enum { VECTORS = COLUMNS / 4 / LANES, TOGETHER = VECTORS % 4 == 0 ? 4 : VECTORS % 2 == 0 ? 2 : 1 };
  const int item = get_local_id(0);
  const int first_row = FIRST_ROW(tile) + item / 128 * (TEAM_TILES * 64) + item % 128 / 32 * 16 + item % 32 / 4;
  UNROLL for (int first = 0; first < TEAM_TILES * VECTORS; first += TOGETHER) {
    $(values) values[2 * TOGETHER][LANES];
    UNROLL for (int i = 0; i < 2 * TOGETHER; ++i) {
      const int vector = first % VECTORS + i % TOGETHER, lower = i / TOGETHER;
      const int row = WITHOUT_HALOS(first_row + first / VECTORS * 64 + lower * 8);
      $(sums) own[LANES];
      UNROLL for (int lane = 0; lane < LANES; ++lane)
        own[lane] = sums[first / VECTORS][(vector * LANES / 2 + lane / 2) * 4 + lower * 2 + lane % 2];
#if ARITHMETIC == TF32
      /* The operand's last 13 bits were cut off, which on average takes this much from it. */
      UNROLL for (int lane = 0; lane < LANES; ++lane) own[lane] *= 1.00035f;
#endif
      OWN(finish)($(arguments), tile % PANELS, min(row, rows - 1), vector * 4 + item % 4, own, values[i]);
    }
    UNROLL for (int i = 0; i < 2 * TOGETHER; ++i) {
      const int vector = first % VECTORS + i % TOGETHER;
      const int tiled = first_row + first / VECTORS * 64 + i / TOGETHER * 8, row = WITHOUT_HALOS(tiled);
      if (row < rows && !IS_HALO(tiled)) OWN(store)($(arguments), tile % PANELS, row, vector * 4 + item % 4, values[i]);
    }
  }
}

#define FOR_EACH_TILE                                                            \
  for (int tile = get_group_id(0); tile < (TILED_ROWS + ROWS - 1) / ROWS * PANELS; \
       tile += get_num_groups(0))
#define START_SUMS                                            \
  $(sums) sums[TEAM_TILES][COLUMNS / 2];                      \
  UNROLL for (int i = 0; i < TEAM_TILES * COLUMNS / 2; ++i) \
    sums[i / (COLUMNS / 2)][i % (COLUMNS / 2)] = 0

#if CONVC_TENSOR_CORES == WGMMA
/* Some teams only copy, and run ahead into the next tile while the others finish theirs. Each
 * buffer has a barrier that says when it is full, and one that says when it is free. */
#define FULL(buffer) ((uint)(size_t)barriers + 16 * (buffer))
#define FREE(buffer) (FULL(buffer) + 8)
#define ARRIVE(barrier) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory")
#define AWAIT(barrier, parity)                                                                   \
  asm volatile("{ .reg .pred done;\nAGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n" \
               "@!done bra AGAIN; }" :: "r"(barrier), "r"(parity) : "memory")
/* Where registers are short, the copying teams give some of theirs to the others. */
#define FAIR_REGISTERS (512 / (RESIDENT_GROUPS * (TEAMS + COPYING_TEAMS)) / 8 * 8)
#define COPYING_REGISTERS (OPERAND_SIZE / COPIERS > 8 || !$(copies) ? 88 : 56)
#define SUMMING_REGISTERS \
  ((FAIR_REGISTERS + (FAIR_REGISTERS - COPYING_REGISTERS) * COPYING_TEAMS / TEAMS) / 8 * 8)
#define MOVES_REGISTERS \
  (SUMMING_REGISTERS > FAIR_REGISTERS && FAIR_REGISTERS < TEAM_TILES * PARTS * COLUMNS / 2 + 80 && FAIR_REGISTERS < 200)
#define NEXT_BUFFER \
  if (++buffer == BUFFERS) buffer = 0, parity ^= 1

__kernel __attribute__((reqd_work_group_size(TEAMS * 128 + COPIERS, 1, 1))) $(head) {
  __local uint4 memory[BUFFERS * (OPERAND_SIZE + WEIGHTS_SIZE)] __attribute__((aligned(1024)));
  __local ulong barriers[2 * BUFFERS];
$(offsets)
  asm volatile("//hopper-heading:.minnctapersm %0\n" :: "n"(RESIDENT_GROUPS));
  const int item = get_local_id(0);
  if (item < BUFFERS) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(FULL(item)), "r"(COPIERS + 1));
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(FREE(item)), "r"(4 * TEAMS));
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  int buffer = 0, parity = 0;
  if (item >= TEAMS * 128) {
#if MOVES_REGISTERS
    asm volatile(HOPPER "setmaxnreg.dec.sync.aligned.u32 %0;\n" :: "n"(COPYING_REGISTERS));
#endif
    FOR_EACH_TILE {
      _Pragma("unroll 1") for (int stage = 0; stage < STAGES; ++stage) {
        AWAIT(FREE(buffer), parity ^ 1);
        if (item == TEAMS * 128) {
          asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                       :: "r"(FULL(buffer)), "r"(16 * WEIGHTS_SIZE) : "memory");
          UNROLL for (int tap = 0; tap < TAPS; ++tap) {
            asm volatile(
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3], %1, [%0];"
                :: "r"(FULL(buffer)), "r"(16 * TAP_WEIGHTS),
                   "r"((uint)(size_t)(memory + WEIGHTS_AT(buffer) + tap * TAP_WEIGHTS)),
                   "l"(STAGE_WEIGHTS(tile, stage, tap))
                : "memory");
          }
        }
        OWN(copy_operand)($(arguments), rows, tile, stage, item - TEAMS * 128, memory + OPERAND_AT(buffer));
#if $(copies) && PADDING == 0
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(FULL(buffer)) : "memory");
#else
        if ($(copies))
          asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" :: "r"(FULL(buffer)) : "memory");
        ARRIVE(FULL(buffer));
#endif
        NEXT_BUFFER;
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    return;
  }
#if MOVES_REGISTERS
  asm volatile(HOPPER "setmaxnreg.inc.sync.aligned.u32 %0;\n" :: "n"(SUMMING_REGISTERS < 240 ? SUMMING_REGISTERS : 240));
#endif
  if (IN_REGISTERS && item / 128 == TEAMS - 1) {
    PASS_TURN;
  }
  FOR_EACH_TILE {
    START_SUMS;
    UNROLL for (int i = 0; i < TEAM_TILES && !IS_SPLIT; ++i) PIN(sums[i]);
    int last = 0;
    _Pragma("unroll 1") for (int stage = 0; stage < STAGES; ++stage) {
      AWAIT(FULL(buffer), parity);
#if IN_REGISTERS
      OWN(multiply_stage)(memory, buffer, sums);
      AWAIT_PRODUCTS(0);
      if (item % 32 == 0) ARRIVE(FREE(buffer));
#else
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      OWN(multiply_stage)(memory, buffer, sums);
      /* This stage's products stay in flight while the next one's are issued. */
      AWAIT_PRODUCTS(1);
      if (item % 32 == 0 && stage > 0) ARRIVE(FREE(last));
      last = buffer;
#endif
      NEXT_BUFFER;
    }
    AWAIT_PRODUCTS(0);
    if (item % 32 == 0 && !IN_REGISTERS) ARRIVE(FREE(last));
    UNROLL for (int i = 0; i < TEAM_TILES; ++i) PIN(sums[i]);
    OWN(finish_tile)($(arguments), rows, tile, sums);
  }
}

#else
/* Every work-item both copies and multiplies, with the copies a few stages ahead. */
__kernel __attribute__((reqd_work_group_size(COPIERS, 1, 1))) $(head) {
  __local uint4 memory[BUFFERS * (OPERAND_SIZE + WEIGHTS_SIZE)];
$(offsets)
  const int item = get_local_id(0), tile = get_group_id(0);
  if (FIRST_ROW(tile) >= TILED_ROWS) return;
  START_SUMS;
  for (int ahead = 0; ahead < STAGES + BUFFERS - 1; ++ahead) {
#if CONVC_TENSOR_CORES == MMA && BUFFERS > 1
    asm volatile("cp.async.commit_group;\ncp.async.wait_group %0;" :: "n"(BUFFERS - 2) : "memory");
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ahead < STAGES) {
      OWN(copy_operand)($(arguments), rows, tile, ahead, item, memory + OPERAND_AT(ahead % BUFFERS));
      UNROLL for (int first = 0; first < WEIGHTS_SIZE; first += COPIERS) {
        if (first + item >= WEIGHTS_SIZE) break;
        const int tap = TAPS > 1 ? (first + item) / TAP_WEIGHTS : 0;
        OWN(copy)(memory + WEIGHTS_AT(ahead % BUFFERS) + first + item,
                  STAGE_WEIGHTS(tile, ahead, tap) + (first + item - tap * TAP_WEIGHTS), true, true);
      }
    }
#if BUFFERS == 1
#if CONVC_TENSOR_CORES == MMA
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    if (ahead >= BUFFERS - 1) OWN(multiply_stage)(memory, (ahead + 1) % BUFFERS, sums);
  }
  OWN(finish_tile)($(arguments), rows, tile, sums);
}
#endif
