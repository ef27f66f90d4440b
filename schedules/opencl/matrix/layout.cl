/* Where a stage lies in local memory. Places count chunks of 16 bytes.
 *
 * A buffer's operand has its rows one after another, each with up to 8 chunks, and further chunks
 * in a second slab. Within 1,024 bytes, chunks are shuffled so that 8 rows meet 8 banks. A buffer's
 * weights lie as they are packed: for each chunk, every column. */
#define F16F32 1
#define TF32 2
#define BF16X3 3
#define U8S8 4
#define S8S8 5
#define TF32X3 6
#define EMULATED 1
#define MMA 2
#define WGMMA 3

/* Split weights have a chunk of remainders after each chunk of leading parts. One step of the
 * product reads STEP_CHUNKS of the operand, and two chunks of each part of the weights. */
#define IS_SPLIT (ARITHMETIC == BF16X3 || ARITHMETIC == TF32X3)
#define PARTS (IS_SPLIT ? 2 : 1)
#define STEP_CHUNKS (ARITHMETIC == BF16X3 ? 4 : 2)
#define CHUNK_WEIGHTS (COLUMNS * 2 * PARTS / STEP_CHUNKS)
#define ROWS (TEAMS * TEAM_TILES * 64)

/* One copy of the operand may serve all the taps along a line of the image, each of which begins
 * TAP_SPACING rows further on. Tiles then count HALO more rows after each line's LINE_STEPS, which
 * hold the rest of its input, and whose sums are dropped. A stage has the same chunks of each tap.
 *
 * Stages were planned for Hopper. Where local memory cannot hold two, one is halved, unless it is
 * as short as one product. Then there is a single buffer. */
#define PITCH_OF(chunks) ((chunks) == 6 ? 8 : (chunks))
#define ROWS_FOR(taps) (ROWS + (((taps) - 1) * TAP_SPACING + 7) / 8 * 8)
#if SHARING_TAPS > 1 && CONVC_TENSOR_CORES != MMA && \
    16 * (ROWS_FOR(SHARING_TAPS) * PITCH_OF(SHARING_CHUNKS) + SHARING_TAPS * CHUNK_WEIGHTS * SHARING_CHUNKS) <= CONVC_LOCAL_BYTES
#define TAPS SHARING_TAPS
#else
#define TAPS 1
#endif
#if TAPS > 1
#define STAGE_CHUNKS SHARING_CHUNKS
#elif 2 * 16 * (ROWS + CHUNK_WEIGHTS) * MOST_STAGE_CHUNKS > CONVC_LOCAL_BYTES && MOST_STAGE_CHUNKS > STEP_CHUNKS
#define STAGE_CHUNKS (MOST_STAGE_CHUNKS / 2)
#else
#define STAGE_CHUNKS MOST_STAGE_CHUNKS
#endif
#define HALO ((TAPS - 1) * TAP_SPACING)
#define STAGES ((CHUNKS / TAPS + STAGE_CHUNKS - 1) / STAGE_CHUNKS)
#define ROW_CHUNKS PITCH_OF(STAGE_CHUNKS)
#define SLAB_CHUNKS (ROW_CHUNKS < 8 ? ROW_CHUNKS : 8)
#define OPERAND_ROWS ROWS_FOR(TAPS)
#define OPERAND_SIZE (OPERAND_ROWS * ROW_CHUNKS)
#define TAP_WEIGHTS (CHUNK_WEIGHTS * STAGE_CHUNKS)
#define WEIGHTS_SIZE (TAPS * TAP_WEIGHTS)
#define FITTING_BUFFERS (CONVC_LOCAL_BYTES / 16 / (OPERAND_SIZE + WEIGHTS_SIZE))
#define BUFFERS (MOST_BUFFERS < FITTING_BUFFERS ? MOST_BUFFERS : FITTING_BUFFERS)
#define OPERAND_AT(buffer) ((buffer) * OPERAND_SIZE)
#define WEIGHTS_AT(buffer) (BUFFERS * OPERAND_SIZE + (buffer) * WEIGHTS_SIZE)
#define SHUFFLED(place, chunks) ((place) ^ ((place) >> 3 & ((chunks) - 1)))
#define SLAB_PLACE(chunk) ((chunk) / SLAB_CHUNKS * (OPERAND_ROWS * SLAB_CHUNKS))
#define PLACE(row, chunk) \
  (SLAB_PLACE(chunk) + SHUFFLED((row) * SLAB_CHUNKS + (chunk) % SLAB_CHUNKS, SLAB_CHUNKS))

/* How wgmma is told of a matrix: its place, the distance to a row's second chunk, the distance
 * between blocks of 8 rows, and the shuffle. */
#define DESCRIPTOR(place, to_chunk, to_block, shuffle) \
  upsample((uint)((to_block) | (uint)(shuffle) << 30), (uint)((place) + ((to_chunk) << 16)))
#define OPERAND_DESCRIPTOR(operand, row, chunk)                                            \
  DESCRIPTOR((operand) + SLAB_PLACE(chunk) + (row) * SLAB_CHUNKS + (chunk) % SLAB_CHUNKS, 1, \
             8 * SLAB_CHUNKS, SLAB_CHUNKS == 8 ? 1 : SLAB_CHUNKS == 4 ? 2 : 3)
#define WEIGHTS_DESCRIPTOR(weights, chunk) \
  DESCRIPTOR((weights) + (chunk) * COLUMNS, PARTS * COLUMNS, 8, 0)

/* The operand is split on its way through registers. */
#define IN_REGISTERS (CONVC_TENSOR_CORES == MMA || IS_SPLIT)
#if ARITHMETIC == F16F32
#define WORD_OF(e, i) ((uint)e[2 * i] | (uint)e[2 * i + 1] << 16)
#elif ARITHMETIC == U8S8 || ARITHMETIC == S8S8
#define WORD_OF(e, i) as_uint((uchar4)((uchar)e[4 * i], (uchar)e[4 * i + 1], (uchar)e[4 * i + 2], (uchar)e[4 * i + 3]))
#else
#define WORD_OF(e, i) as_uint(e[i])
#endif
#define INLINE static inline __attribute__((always_inline))
#define OWN(function) $(name)_##function
