/* Checks a picture, and turns it into the arrays that its graph reads. No pixel is touched here. */
#include "pictures.h"

#include <math.h>
#include <string.h>

#include "../model.h"

/* F32 holds every stride and every place exactly enough within these. */
enum { LONGEST_SIDE = 1 << 20, LARGEST_MEASURE = 1 << 24 };

/* One input of one run. */
typedef struct picture_call {
  const char *model, *input;
  const convc_picture_port* port;
  const convc_picture* picture;
  convc_picture_arrays* result;
} picture_call;

#define REFUSE_PICTURE(call, status, format, ...) \
  convc_rt_fail((call)->model, status, "input \"%.1024s\": " format, (call)->input, __VA_ARGS__)

static const char* format_name(convc_picture_format format) {
  static const char* const names[] = {"gray", "rgb", "bgr", "rgba", "bgra", "nv12", "nv21", "i420"};
  return format >= CONVC_GRAY && format <= CONVC_I420 ? names[format - CONVC_GRAY] : "unknown";
}

static int has_open_size(const convc_model* model, int index) {
  const int64_t* sizes = model->inputs[index].dims.sizes;
  const convc_picture_port* port = &model->pictures[index];
  return sizes[port->row_axis] < 0 || sizes[port->column_axis] < 0;
}

static convc_dims only_sizes(int64_t rows, int64_t columns) {
  const convc_dims dims = {3, {0, rows, columns}};
  return dims;
}

static void add_array(convc_picture_arrays* result, const void* data, convc_dtype dtype,
                      convc_dims dims) {
  const convc_array array = {(void*)data, dtype, dims};
  result->arrays[result->count++] = array;
}

static convc_status check_picture(const picture_call* call) {
  const convc_picture* picture = call->picture;
  if (!picture) return REFUSE_PICTURE(call, CONVC_ERROR_NULL_POINTER, "the %s is null", "picture");
  if (picture->format != call->port->format) {
    return REFUSE_PICTURE(call, CONVC_ERROR_TYPE,
                          "the picture's format is %s, but the model takes %s",
                          format_name(picture->format), format_name(call->port->format));
  }
  if (picture->width < 1 || picture->width > LONGEST_SIDE || picture->height < 1 ||
      picture->height > LONGEST_SIDE) {
    return REFUSE_PICTURE(call, CONVC_ERROR_SHAPE,
                          "the picture is %d by %d pixels, but each side must be from 1 to 2^20",
                          picture->width, picture->height);
  }
  if (picture->format == CONVC_I420 && (unsigned)picture->chroma_pixel_stride > 2) {
    return REFUSE_PICTURE(call, CONVC_ERROR_STRIDE,
                          "the chroma pixel stride is %d, but must be 1 or 2",
                          picture->chroma_pixel_stride);
  }
  if ((unsigned)picture->matrix <= CONVC_BT2020 && (unsigned)picture->range <= CONVC_FULL_RANGE)
    return CONVC_OK;
  return REFUSE_PICTURE(call, CONVC_ERROR_ARGUMENT, "there is no YUV matrix %d with the range %d",
                        (int)picture->matrix, (int)picture->range);
}

static convc_status check_region(const picture_call* call, const convc_region* region) {
  static const char* const names[] = {"x", "y", "width", "height", "angle"};
  const float values[] = {region->x, region->y, region->width, region->height, region->degrees};
  for (int i = 0; i < 5; ++i) {
    /* By its bits, since an app's flags may tell the compiler that there is no NaN. */
    uint32_t bits;
    memcpy(&bits, &values[i], sizeof bits);
    const int is_size = i == 2 || i == 3, is_finite = (bits >> 23 & 255) != 255;
    if (is_finite && fabs(values[i]) <= LARGEST_MEASURE && (!is_size || values[i] > 0)) continue;
    return REFUSE_PICTURE(call, CONVC_ERROR_ARGUMENT, "the region's %s must be a number %s 2^24",
                          names[i], is_size ? "above 0 and at most" : "from -2^24 to");
  }
  return CONVC_OK;
}

static convc_status add_plane(const picture_call* call, int index) {
  const convc_picture* picture = call->picture;
  const convc_plane* plane = &picture->planes[index];
  const int shift = index > 0, sample = convc_sample_size(picture->format, index);
  const int is_spread = index > 0 && sample == 1 && picture->chroma_pixel_stride == 2;
  const int step = is_spread ? 2 : sample;
  const int64_t row = (int64_t)((picture->width - 1) >> shift) * step + sample;
  const int64_t stride = plane->row_stride, last_row = (picture->height - 1) >> shift;
  if (!plane->data)
    return REFUSE_PICTURE(call, CONVC_ERROR_NULL_POINTER, "the data of plane %d is null", index);
  if (stride > LARGEST_MEASURE || stride < -LARGEST_MEASURE || (stride < row && stride > -row)) {
    return REFUSE_PICTURE(
        call, CONVC_ERROR_STRIDE,
        "the row stride of plane %d is %lld, but must be from a row's %lld bytes to 2^24", index,
        (long long)stride, (long long)row);
  }
  convc_dims dims = {1, {last_row * (stride < 0 ? -stride : stride) + row}};
  if (dims.sizes[0] > INT32_MAX) {
    return REFUSE_PICTURE(
        call, CONVC_ERROR_STRIDE,
        "with its row stride of %lld, plane %d spans more than the limit of 2^31 - 1 bytes",
        (long long)stride, index);
  }
  const void* lowest = (const uint8_t*)plane->data + (stride < 0 ? last_row * stride : 0);
  if (dims.sizes[0] < CONVC_RT_SHORTEST_PLANE) {
    lowest = memcpy(call->result->short_planes[index], lowest, (size_t)dims.sizes[0]);
    dims.sizes[0] = CONVC_RT_SHORTEST_PLANE;
  }
  add_array(call->result, lowest, CONVC_U8, dims);
  call->result->numbers[CONVC_RT_ROW_STRIDES + index] = (float)stride;
  call->result->numbers[CONVC_RT_CHROMA_STRIDE] = (float)step;
  return CONVC_OK;
}

static void state_colours(const convc_picture* picture, float* numbers) {
  /* OpenCV's, which are those of BT.601 with three digits. */
  static const float usual[] = {16, 1.164F, 1.596F, -0.391F, -0.813F, 2.018F};
  /* The shares of red and of blue in Y. */
  static const double shares[][2] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};
  const int is_full = picture->range == CONVC_FULL_RANGE;
  if (picture->matrix == CONVC_BT601 && !is_full) {
    memcpy(numbers + CONVC_RT_BLACK, usual, sizeof usual);
    return;
  }
  const double red = shares[picture->matrix][0], blue = shares[picture->matrix][1];
  const double span = is_full ? 2 : 2 * 255.0 / 224, green = 1 - red - blue;
  numbers[CONVC_RT_BLACK] = is_full ? 0 : 16;
  numbers[CONVC_RT_GAIN] = is_full ? 1 : 255.0F / 219;
  numbers[CONVC_RT_RED_OF_V] = (float)(span * (1 - red));
  numbers[CONVC_RT_GREEN_OF_U] = (float)(-span * (1 - blue) * blue / green);
  numbers[CONVC_RT_GREEN_OF_V] = (float)(-span * (1 - red) * red / green);
  numbers[CONVC_RT_BLUE_OF_U] = (float)(span * (1 - blue));
}

/* The series of the cosine from power 0, or of the sine from 1. C libraries round theirs
 * differently. */
static double series_from(int power, double radians) {
  double sum = 1;
  for (int n = power + 18; n > power; n -= 2) sum = 1 - sum * radians * radians / (n * (n - 1));
  return power == 0 ? sum : sum * radians;
}

/* Quarter turns are exact. */
static void turn_by(double degrees, double* cosine, double* sine) {
  const double quarters = rint(degrees / 90), rest = (degrees - 90 * quarters) / 57.29577951308232;
  const double own[] = {series_from(1, rest), series_from(0, rest)};
  const double sines[] = {own[0], own[1], -own[0], -own[1]};
  const unsigned quarter = (unsigned)(int)quarters;
  *sine = sines[quarter % 4];
  *cosine = sines[(quarter + 1) % 4];
}

/* `seen` has the model's columns and rows. */
static void place_region(const picture_call* call, const convc_region* region,
                         const double seen[2]) {
  const double sides[] = {region->width, region->height}, centre[] = {region->x, region->y};
  const double across = seen[0] / sides[0], down = seen[1] / sides[1];
  const double scale = (across < down) == (call->port->fit == CONVC_LETTERBOX) ? across : down;
  /* Along the region's own axes: the size of the model's pixels, and their corner from its centre.
   */
  double step[2], corner[2];
  float* numbers = call->result->numbers;
  for (int axis = 0; axis < 2; ++axis, numbers += CONVC_RT_AXIS_NUMBERS) {
    const double fitted = call->port->fit == CONVC_STRETCH ? seen[axis] : rint(sides[axis] * scale);
    const double shown = fitted < 1 ? 1 : fitted, margin = trunc((seen[axis] - shown) / 2);
    step[axis] = sides[axis] / shown;
    corner[axis] = -margin * step[axis] - sides[axis] / 2;
    numbers[CONVC_RT_FIRST_SHOWN] = (float)(margin < 0 ? 0 : margin);
    numbers[CONVC_RT_END_SHOWN] = (float)(shown > seen[axis] ? seen[axis] : margin + shown);
  }

  double cosine, sine;
  turn_by(region->degrees, &cosine, &sine);
  const double turn[2][2] = {{cosine, -sine}, {sine, cosine}};
  const int pixels[] = {call->picture->width, call->picture->height};
  float map[2][3];
  int64_t taps[2];
  numbers = call->result->numbers;
  for (int axis = 0; axis < 2; ++axis, numbers += CONVC_RT_AXIS_NUMBERS) {
    const double per_column = turn[axis][0] * step[0], per_row = turn[axis][1] * step[1];
    const double start = centre[axis] + turn[axis][0] * corner[0] + turn[axis][1] * corner[1];
    const double reach = sqrt(per_column * per_column + per_row * per_row);
    map[axis][0] = numbers[CONVC_RT_PER_COLUMN] = (float)per_column;
    map[axis][1] = numbers[CONVC_RT_PER_ROW] = (float)per_row;
    map[axis][2] = (float)start;
    numbers[CONVC_RT_START] = (float)(start + (per_column + per_row - 1) / 2);
    numbers[CONVC_RT_COLUMNS_PER_PIXEL] = (float)(fabs(per_column) < 1e-20 ? 1e20 : 1 / per_column);
    numbers[CONVC_RT_LAST_PIXEL] = (float)(pixels[axis] - 1);
    int fraction_bits = 30;
    while ((pixels[axis] - 1) >> (30 - fraction_bits) > 0) --fraction_bits;
    numbers[CONVC_RT_FRACTION_BITS] = (float)fraction_bits;
    numbers[CONVC_RT_FILTER_RADIUS] = (float)(reach < 1 ? 1 : reach);
    taps[axis] = (int64_t)ceil(2.0 * numbers[CONVC_RT_FILTER_RADIUS]);
    if (taps[axis] > pixels[axis]) taps[axis] = pixels[axis];
  }
  memcpy(&call->result->map, map, sizeof map);
  const convc_dims all_numbers = {1, {CONVC_RT_NUMBERS}};
  add_array(call->result, call->result->numbers, CONVC_F32, all_numbers);
  if (call->port->antialias) add_array(call->result, NULL, CONVC_U8, only_sizes(taps[1], taps[0]));
}

static convc_status check_seen_size(const convc_model* model, int index, const convc_dims* dims) {
  const convc_port* port = &model->inputs[index];
  const convc_status status = convc_rt_check_input_dims(model->name, port, dims);
  if (status != CONVC_OK || convc_dims_count(dims) > 0) return status;
  return convc_rt_fail(model->name, CONVC_ERROR_SHAPE,
                       "input \"%.1024s\": a picture cannot be resized to a size of 0", port->name);
}

CONVC_RT_SHARED convc_status convc_rt_split_picture(const convc_model* model, int index,
                                                    const convc_array* input,
                                                    convc_picture_arrays* arrays) {
  const convc_picture* picture = (const convc_picture*)input->data;
  const convc_picture_port* port = &model->pictures[index];
  const picture_call call = {model->name, model->inputs[index].name, port, picture, arrays};
  if (input->dtype != CONVC_PICTURE) {
    return REFUSE_PICTURE(&call, CONVC_ERROR_TYPE,
                          "it takes what convc_picture_input() gives, not an array of %s",
                          convc_rt_dtype_name(input->dtype));
  }
  convc_status status = check_picture(&call);
  if (status == CONVC_OK && picture->region) status = check_region(&call, picture->region);
  if (status == CONVC_OK) status = check_seen_size(model, index, &input->dims);
  if (status != CONVC_OK) return status;

  memset(arrays, 0, sizeof *arrays);
  const int64_t rows = input->dims.sizes[port->row_axis];
  const int64_t columns = input->dims.sizes[port->column_axis];
  if (has_open_size(model, index)) add_array(arrays, NULL, CONVC_U8, only_sizes(rows, columns));
  for (int plane = 0; plane < convc_plane_count(port->format) && status == CONVC_OK; ++plane)
    status = add_plane(&call, plane);
  const float width = (float)picture->width, height = (float)picture->height;
  const convc_region whole = {width / 2, height / 2, width, height, 0};
  const double seen[] = {(double)columns, (double)rows};
  state_colours(picture, arrays->numbers);
  place_region(&call, picture->region ? picture->region : &whole, seen);
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_plain_inputs(const convc_model* model,
                                                   const convc_array* inputs,
                                                   convc_picture_arrays* pictures,
                                                   convc_array* plain) {
  if (!inputs) return convc_rt_fail(model->name, CONVC_ERROR_NULL_POINTER, "inputs are null");
  for (int i = 0; i < model->input_count; ++i) {
    if (model->pictures[i].format == CONVC_NO_PICTURE) {
      *plain++ = inputs[i];
      continue;
    }
    const convc_status status = convc_rt_split_picture(model, i, &inputs[i], pictures);
    if (status != CONVC_OK) return status;
    for (int k = 0; k < pictures->count; ++k) *plain++ = pictures->arrays[k];
    ++pictures;
  }
  return CONVC_OK;
}

/* No tensor's size depends on the picture's, so its planes keep their typical sizes. */
CONVC_RT_SHARED convc_status convc_rt_plain_dims(const convc_model* model, const convc_dims* inputs,
                                                 convc_dims* plain) {
  for (int i = 0; i < model->on_arrays->input_count; ++i)
    plain[i] = model->on_arrays->inputs[i].typical;
  for (int i = 0; inputs && i < model->input_count; ++i) {
    const convc_picture_port* port = &model->pictures[i];
    if (port->format == CONVC_NO_PICTURE) {
      *plain++ = inputs[i];
      continue;
    }
    const convc_status status = check_seen_size(model, i, &inputs[i]);
    if (status != CONVC_OK) return status;
    if (has_open_size(model, i))
      *plain++ = only_sizes(inputs[i].sizes[port->row_axis], inputs[i].sizes[port->column_axis]);
    plain += convc_plane_count(port->format) + 1 + port->antialias;
  }
  return CONVC_OK;
}
