
/* One team's product of 64 rows by two chunks, in each kind of instructions.
 *
 * A warp has 16 of the rows. Its work-item 4 * g + t has word t of each chunk of rows g and g + 8,
 * and of each block of 8 columns it gets the sums of those rows in columns 2 * t and 2 * t + 1. */
#if ARITHMETIC == F16F32
#define DEPTH "k16"
#define TYPES ".f32.f16.f16"
#define WGMMA_OPTIONS ", 1, 1, 0, 0"
#elif ARITHMETIC == BF16X3
#define DEPTH "k16"
#define TYPES ".f32.bf16.bf16"
#define WGMMA_OPTIONS ", 1, 1, 0"
#elif ARITHMETIC == TF32 || ARITHMETIC == TF32X3
#define DEPTH "k8"
#define TYPES ".f32.tf32.tf32"
#define WGMMA_OPTIONS ", 1, 1"
#else
#define DEPTH "k32"
#if ARITHMETIC == U8S8
#define TYPES ".s32.u8.s8"
#else
#define TYPES ".s32.s8.s8"
#endif
#define WGMMA_OPTIONS ""
#endif

/* Rounds to nearest. */
#if CONVC_TENSOR_CORES == EMULATED
INLINE uint OWN(to_bf16)(float value, bool saturates) {
  const uint bits = as_uint(value), size = bits & 0x7fffffff;
  if (size > 0x7f800000) return 0x7fc0;
  return (bits - size + min(size + 0x8000, saturates ? 0x7f7fffffU : 0x7f800000U)) >> 16;
}
INLINE uint OWN(to_bf16_pair)(float low, float high, bool saturates) {
  return OWN(to_bf16)(low, saturates) | OWN(to_bf16)(high, saturates) << 16;
}
#else
INLINE uint OWN(to_bf16_pair)(float low, float high, bool saturates) {
  uint bits;
  if (saturates) {
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}
#endif

/* A work-item's four registers of the operand from `chunk` on, for each part. An infinity goes
 * whole into the remainder, which meets only the weights' leading parts. */
INLINE void OWN(load_operand)(const __local uint4* operand, int row, int chunk, int t,
                              uint parts[PARTS][4]) {
  UNROLL for (int i = 0; i < 4; ++i) {
    const int own_row = row + i % 2 * 8, own_chunk = chunk + i / 2 * (STEP_CHUNKS / 2);
    const uint word = ((const __local uint*)(operand + PLACE(own_row, own_chunk)))[t];
#if ARITHMETIC == BF16X3
    const float low = as_float(word);
    const float high = ((const __local float*)(operand + PLACE(own_row, own_chunk + 1)))[t];
    const uint leading = parts[0][i] = OWN(to_bf16_pair)(low, high, true);
    parts[1][i] = OWN(to_bf16_pair)(low - as_float(leading << 16),
                                    high - as_float(leading & 0xffff0000), false);
#elif ARITHMETIC == TF32X3
    const float finite = fmin(fmax(as_float(word), -0x1.ffcp127f), 0x1.ffcp127f);
    parts[0][i] = (as_uint(finite) + 0x1000) & 0xffffe000;
    parts[1][i] = as_uint(as_float(word) - as_float(parts[0][i]));
#else
    parts[0][i] = word;
#endif
  }
}

#if CONVC_TENSOR_CORES == WGMMA
/* The driver's compiler does not know these instructions. The runtime uncovers them afterwards. */
#define HOPPER "//hopper:"
#define TEXT(number) #number
#define WGMMA_OF(columns) \
  HOPPER "wgmma.mma_async.sync.aligned.m64n" TEXT(columns) DEPTH TYPES " {" SUM_NAMES "}, "
#if IN_REGISTERS
#define MULTIPLY(sums, a, b, adds)                                                               \
  asm volatile(WGMMA_OF(COLUMNS) "{" INPUT0 ", " INPUT1 ", " INPUT2 ", " INPUT3 "}, " INPUT4 ", " \
                                 #adds WGMMA_OPTIONS ";\n"                                        \
               : SUM_BINDINGS(sums)                                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#else
#define MULTIPLY(sums, a, b, adds)                                                    \
  asm volatile(WGMMA_OF(COLUMNS) INPUT0 ", " INPUT1 ", " #adds WGMMA_OPTIONS ";\n" \
               : SUM_BINDINGS(sums)                                                   \
               : "l"(a), "l"(b))
#endif
#define BEGIN_PRODUCTS asm volatile(HOPPER "wgmma.fence.sync.aligned;\n" ::: "memory")
#define END_PRODUCTS asm volatile(HOPPER "wgmma.commit_group.sync.aligned;\n" ::: "memory")
#define AWAIT_PRODUCTS(pending) \
  asm volatile(HOPPER "wgmma.wait_group.sync.aligned " #pending ";\n" ::: "memory")
/* Keeps the compiler from moving a use of the sums across those. */
#define PIN(sums) asm volatile("" : SUM_BINDINGS(sums) :: "memory")
#define LOCAL_PLACE(memory) ((uint)(size_t)(memory) >> 4 & 0x3fff)
/* Teams that wait for their products take turns, so that one's other work overlaps another's. */
#define AWAIT_TURN \
  if (TEAMS > 1) asm volatile("bar.sync %0, 256;" :: "r"((int)get_local_id(0) / 128 + 1) : "memory")
#define PASS_TURN \
  if (TEAMS > 1) asm volatile("bar.arrive %0, 256;" :: "r"(((int)get_local_id(0) / 128 + 1) % TEAMS + 1) : "memory")

#else
#define BEGIN_PRODUCTS
#define END_PRODUCTS
#define AWAIT_PRODUCTS(pending)
#define PIN(sums)
#define LOCAL_PLACE(memory) 0
#define AWAIT_TURN
#define PASS_TURN

/* Word t of a row's first or second chunk, in the matrix that a descriptor stands for. */
INLINE uint OWN(word_of)(const __local uint4* memory, ulong matrix, int row, int chunk, int t) {
  const int shuffle = matrix >> 62, row_chunks = shuffle == 0 ? 1 : 16 >> shuffle;
  const int place = (int)(matrix & 0xffff) + row / 8 * (int)(matrix >> 32 & 0x3fff) +
                    row % 8 * row_chunks + chunk * (int)(matrix >> 16 & 0x3fff);
  return ((const __local uint*)(memory + SHUFFLED(place, row_chunks)))[t];
}
#endif

#if CONVC_TENSOR_CORES == MMA
#if ARITHMETIC == U8S8 || ARITHMETIC == S8S8
#define MMA_TYPES TYPES ".s32"
#define MMA_SUMS(d) "+r"((d)[0]), "+r"((d)[1]), "+r"((d)[2]), "+r"((d)[3])
#else
#define MMA_TYPES TYPES ".f32"
#define MMA_SUMS(d) "+f"((d)[0]), "+f"((d)[1]), "+f"((d)[2]), "+f"((d)[3])
#endif
INLINE void OWN(multiply)(const __local uint4* memory, $(sums)* sums, const uint* a, ulong b,
                          bool adds) {
  const int g = get_local_id(0) % 32 / 4, t = get_local_id(0) % 4;
  UNROLL for (int block = 0; block < COLUMNS / 8; ++block) {
    UNROLL for (int i = 0; i < 4 && !adds; ++i) sums[4 * block + i] = 0;
    asm("mma.sync.aligned.m16n8" DEPTH ".row.col" MMA_TYPES
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : MMA_SUMS(sums + 4 * block)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
          "r"(OWN(word_of)(memory, b, 8 * block + g, 0, t)),
          "r"(OWN(word_of)(memory, b, 8 * block + g, 1, t)));
  }
}
#define MULTIPLY(sums, a, b, adds) OWN(multiply)(memory, sums, a, b, adds)

#elif CONVC_TENSOR_CORES == EMULATED
/* The sum of the products of two words' elements. */
INLINE $(sums) OWN(dot)(uint a, uint b) {
#if ARITHMETIC == F16F32
  return widen_half(a) * widen_half(b) + widen_half(a >> 16) * widen_half(b >> 16);
#elif ARITHMETIC == BF16X3
  return as_float(a << 16) * as_float(b << 16) + as_float(a & 0xffff0000) * as_float(b & 0xffff0000);
#elif ARITHMETIC == TF32 || ARITHMETIC == TF32X3
  return as_float(a & 0xffffe000) * as_float(b & 0xffffe000);
#else
  const int4 left = ARITHMETIC == U8S8 ? convert_int4(as_uchar4(a)) : convert_int4(as_char4(a));
  const int4 products = left * convert_int4(as_char4(b));
  return products.s0 + products.s1 + products.s2 + products.s3;
#endif
}

/* `a` has the registers of work-item 4 * g + t for each t. */
INLINE void OWN(multiply)(const __local uint4* memory, $(sums)* sums, uint a[4][4], ulong b,
                          bool adds) {
  for (int i = 0; i < COLUMNS / 2; ++i) {
    const int column = i / 4 * 8 + get_local_id(0) % 4 * 2 + i % 2;
    $(sums) sum = 0;
    for (int word = 0; word < 8; ++word) {
      sum += OWN(dot)(a[word % 4][word / 4 * 2 + i / 2 % 2],
                      OWN(word_of)(memory, b, column, word / 4, word % 4));
    }
    sums[i] = adds ? sums[i] + sum : sum;
  }
}
#define MULTIPLY(sums, a, b, adds) OWN(multiply)(memory, sums, a, b, adds)
#endif

/* An instruction's left side, for each part. `row` is the first of the team's tile. */
#if CONVC_TENSOR_CORES == EMULATED
typedef uint OWN(left)[PARTS][4][4];
#elif IN_REGISTERS
typedef uint OWN(left)[PARTS][4];
#else
typedef ulong OWN(left)[PARTS];
#endif

INLINE void OWN(prepare_left)(const __local uint4* memory, int buffer, int row, int chunk,
                              OWN(left) left) {
  const int own_row = get_local_id(0) % 128 / 32 * 16 + get_local_id(0) % 32 / 4;
  const ulong matrix = OPERAND_DESCRIPTOR(LOCAL_PLACE(memory) + OPERAND_AT(buffer), row, chunk);
#if CONVC_TENSOR_CORES == EMULATED
  for (int t = 0; t < 4; ++t) {
    uint parts[PARTS][4];
    OWN(load_operand)(memory + OPERAND_AT(buffer), row + own_row, chunk, t, parts);
    for (int i = 0; i < 4 * PARTS; ++i) {
      left[i / 4][t][i % 4] = IN_REGISTERS
                                  ? parts[i / 4][i % 4]
                                  : OWN(word_of)(memory, matrix, own_row + i % 2 * 8, i / 2, t);
    }
  }
#elif IN_REGISTERS
  OWN(load_operand)(memory + OPERAND_AT(buffer), row + own_row, chunk, get_local_id(0) % 4, left);
#else
  left[0] = matrix;
#endif
}

/* Copies 16 bytes, or else writes zeros. On a GPU it returns at once. A branch around it would keep
 * the compiler from working out several addresses together. */
INLINE void OWN(copy)(__local uint4* to, const __global uint4* from, bool exists, bool is_wanted) {
#if CONVC_TENSOR_CORES == EMULATED
  if (is_wanted) *to = exists ? *from : (uint4)(0);
#else
  asm volatile("{ .reg .pred wanted;\nsetp.ne.b32 wanted, %3, 0;\n"
               "@wanted cp.async.cg.shared.global [%0], [%1], 16, %2; }"
               :: "r"((uint)(size_t)to), "l"(from), "r"(exists ? 16 : 0), "r"((int)is_wanted));
#endif
}
