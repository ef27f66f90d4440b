/* The steps whose order of work the data decides. core/graph/graph.h says what each gives. */
#include <string.h>

#include "../model.h"

/* An element of any type but F16: a float in `real`, and any other in `whole`. */
typedef struct element {
  double real;
  uint64_t whole;
} element;

static int is_real(convc_dtype dtype) {
  return dtype == CONVC_F32 || dtype == CONVC_F64;
}

static inline element element_at(const convc_part* part, int64_t index) {
  const void* data = part->data;
  element found = {0, 0};
  switch (part->dtype) {
    case CONVC_F32:
      found.real = ((const float*)data)[index];
      break;
    case CONVC_F64:
      found.real = ((const double*)data)[index];
      break;
    case CONVC_S8:
      found.whole = (uint64_t)((const int8_t*)data)[index];
      break;
    case CONVC_S16:
      found.whole = (uint64_t)((const int16_t*)data)[index];
      break;
    case CONVC_U16:
      found.whole = ((const uint16_t*)data)[index];
      break;
    case CONVC_S32:
      found.whole = (uint64_t)((const int32_t*)data)[index];
      break;
    case CONVC_U32:
      found.whole = ((const uint32_t*)data)[index];
      break;
    case CONVC_S64:
    case CONVC_U64:
      found.whole = ((const uint64_t*)data)[index];
      break;
    default:
      found.whole = ((const uint8_t*)data)[index];
  }
  return found;
}

static void put_element(const convc_part* part, int64_t index, element value) {
  const size_t size = convc_dtype_size(part->dtype);
  void* place = (uint8_t*)part->data + (size_t)index * size;
  if (part->dtype == CONVC_F32) {
    *(float*)place = (float)value.real;
  } else if (part->dtype == CONVC_F64) {
    *(double*)place = value.real;
  } else {
    if (part->dtype == CONVC_BOOL) value.whole = value.whole != 0;
    memcpy(place, &value.whole, size);
  }
}

/* Ordered as the elements are, with both zeros equal and NaN above all. */
static inline uint64_t key_of(convc_dtype dtype, element value) {
  const uint64_t top = UINT64_C(1) << 63;
  if (!is_real(dtype)) return dtype == CONVC_U64 ? value.whole : value.whole ^ top;
  if (value.real != value.real) return UINT64_MAX;
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value.real, sizeof bits);
  return bits & top ? 0 - bits : bits | top;
}

/* Places within one row of a tensor. A heap has the one that comes last at its root. */
typedef struct ranking {
  const convc_part* part;
  int64_t first;
  int largest_first, is_reversed;
} ranking;

static inline int comes_before(const ranking* order, int32_t a, int32_t b) {
  const convc_dtype dtype = order->part->dtype;
  const uint64_t own = key_of(dtype, element_at(order->part, order->first + a));
  const uint64_t other = key_of(dtype, element_at(order->part, order->first + b));
  return (own == other ? a < b : (own > other) == order->largest_first) != order->is_reversed;
}

static void sift_down(const ranking* order, int32_t* heap, int64_t count, int64_t at) {
  const int32_t moved = heap[at];
  for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    if (child + 1 < count && comes_before(order, heap[child], heap[child + 1])) ++child;
    if (!comes_before(order, moved, heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = moved;
}

static void make_heap(const ranking* order, int32_t* heap, int64_t count) {
  for (int64_t at = count / 2; at-- > 0;) sift_down(order, heap, count, at);
}

/* Moves the root to the end, where it then lies outside the heap. */
static int32_t take_root(const ranking* order, int32_t* heap, int64_t count) {
  const int32_t root = heap[0];
  heap[0] = heap[count - 1];
  sift_down(order, heap, count - 1, 0);
  return heap[count - 1] = root;
}

static void rank_rows(const convc_part* input, int largest_first, const convc_part* result) {
  const int64_t length = input->sizes[1], wanted = result->sizes[1];
  for (int64_t row = 0; row < input->sizes[0]; ++row) {
    const ranking order = {input, row * length, largest_first, 0};
    int32_t* heap = (int32_t*)result->data + row * wanted;
    for (int32_t i = 0; i < wanted; ++i) heap[i] = i;
    make_heap(&order, heap, wanted);
    for (int32_t i = (int32_t)wanted; i < length; ++i) {
      if (!comes_before(&order, i, heap[0])) continue;
      heap[0] = i;
      sift_down(&order, heap, wanted, 0);
    }
    for (int64_t count = wanted; count > 1; --count) take_root(&order, heap, count);
  }
}

static void end_list(const convc_part* result, int32_t count) {
  int32_t* list = (int32_t*)result->data;
  list[0] = count;
  memset(list + 1 + count, 0, (size_t)(result->sizes[0] - 1 - count) * sizeof *list);
}

static void find_true(const convc_part* input, const convc_part* result) {
  int32_t *places = (int32_t*)result->data + 1, count = 0;
  for (int32_t i = 0; i < input->sizes[0]; ++i) {
    places[count] = i;
    count += ((const uint8_t*)input->data)[i] != 0;
  }
  end_list(result, count);
}

static float shared_length(const float* a, const float* b) {
  return (b[2] < a[2] ? b[2] : a[2]) - (a[0] < b[0] ? b[0] : a[0]);
}

static int boxes_overlap(const float* a, const float* b, float most) {
  const float height = shared_length(a, b), width = shared_length(a + 1, b + 1);
  if (!(height > 0 && width > 0)) return 0;
  /* Fusing a product with its sum would keep other boxes on some processors. */
  const volatile float shared = height * width, first = (a[2] - a[0]) * (a[3] - a[1]),
                       second = (b[2] - b[0]) * (b[3] - b[1]);
  return shared / (first + second - shared) > most;
}

/* The end of the result serves as the heap. */
static void suppress_boxes(const convc_part* parts, int read_count) {
  const convc_part *scores = &parts[1], *result = &parts[read_count];
  const int64_t classes = scores->sizes[1], length = scores->sizes[2];
  const int32_t most_kept = *(const int32_t*)parts[2].data;
  const float most_overlap = *(const float*)parts[3].data;
  const float floor = read_count > 4 ? *(const float*)parts[4].data : 0;
  int32_t *kept = (int32_t*)result->data + 1, *heap = kept + (result->sizes[0] - 1 - length),
          count = 0;
  for (int64_t row = 0; row < scores->sizes[0] * classes; ++row) {
    const ranking order = {scores, row * length, 1, 1};
    const float* boxes = (const float*)parts[0].data + row / classes * length * 4;
    int64_t left = 0;
    for (int32_t i = 0; i < length; ++i) {
      if (read_count == 4 || ((const float*)scores->data)[order.first + i] > floor)
        heap[left++] = i;
    }
    make_heap(&order, heap, left);
    for (const int32_t first = count; left > 0 && count - first < most_kept; --left) {
      const int64_t box = take_root(&order, heap, left);
      int32_t other = first;
      while (other < count &&
             !boxes_overlap(boxes + 4 * box, boxes + 4 * (kept[other] - order.first), most_overlap))
        ++other;
      if (other == count) kept[count++] = (int32_t)(order.first + box);
    }
  }
  end_list(result, count);
}

static element combined(convc_dtype dtype, int how, element held, element update) {
  if (how == CONVC_RT_ADDED || how == CONVC_RT_MULTIPLIED) {
    const element sum = {held.real + update.real, held.whole + update.whole};
    const element product = {held.real * update.real, held.whole * update.whole};
    return how == CONVC_RT_ADDED ? sum : product;
  }
  if (held.real != held.real || update.real != update.real)
    return held.real != held.real ? held : update;
  const uint64_t own = key_of(dtype, held), other = key_of(dtype, update);
  return (how == CONVC_RT_LEAST ? other < own : other > own) ? update : held;
}

static void scatter_rows(const convc_part* parts, int how) {
  const convc_part *updates = &parts[2], *result = &parts[3];
  const int64_t inner = result->sizes[1];
  const size_t bytes = (size_t)inner * convc_dtype_size(result->dtype);
  memcpy((void*)result->data, parts[0].data, (size_t)result->sizes[0] * bytes);
  for (int64_t i = 0; i < updates->sizes[0]; ++i) {
    const int64_t row = ((const int32_t*)parts[1].data)[i];
    if (how == CONVC_RT_REPLACED)
      memcpy((uint8_t*)result->data + (size_t)row * bytes,
             (const uint8_t*)updates->data + (size_t)i * bytes, bytes);
    for (int64_t k = 0; k < inner && how != CONVC_RT_REPLACED; ++k) {
      put_element(result, row * inner + k,
                  combined(result->dtype, how, element_at(result, row * inner + k),
                           element_at(updates, i * inner + k)));
    }
  }
}

/* Before its pass, a tile's own part stands in for the total. */
static void pool_tiles(const convc_part* parts, int option, convc_rt_tile* tile) {
  const int64_t count = (int64_t)convc_dims_count(&parts[0].whole);
  const int pass = option / 4;
  for (int64_t i = 0; i < count; ++i) {
    element value = element_at(&parts[0], i);
    if (tile && pass <= tile->pass) {
      const element held = {tile->totals[i], 0};
      if (pass < tile->pass) value = held;
      if (pass == tile->pass && !tile->is_first)
        value = combined(CONVC_F64, option % 4, held, value);
      tile->totals[i] = value.real;
    }
    put_element(&parts[1], i, value);
  }
  if (!tile) return;
  tile->totals += count;
  tile->pools_left -= pass == tile->pass;
}

CONVC_RT_SHARED void convc_rt_run_routine(const convc_rt_step* step, const convc_part* parts,
                                          convc_rt_tile* tile) {
  if (step->routine == CONVC_RT_POOL) pool_tiles(parts, step->option, tile);
  if (convc_dims_count(&parts[step->read_count].whole) == 0) return;
  if (step->routine == CONVC_RT_RANK) rank_rows(&parts[0], step->option, &parts[1]);
  if (step->routine == CONVC_RT_FIND) find_true(&parts[0], &parts[1]);
  if (step->routine == CONVC_RT_SUPPRESS) suppress_boxes(parts, step->read_count);
  if (step->routine == CONVC_RT_SCATTER) scatter_rows(parts, step->option);
}
