/* Checks the caller's tensors, since the pipelines themselves check nothing. */
#include <stdio.h>
#include <string.h>

#include "layer.h"

static int64_t magnitude(int64_t value) {
  return value < 0 ? -value : value;
}

static int item_fits(const convc_shape* shape) {
  return (double)shape->sizes[1] * (double)shape->sizes[2] * (double)shape->sizes[3] <= INT32_MAX;
}

CONVC_RT_SHARED int64_t convc_rt_span(const convc_tensor* tensor, int except) {
  int64_t span = 1;
  for (int axis = 0; axis < 4 && span <= INT32_MAX; ++axis) {
    if (axis == except || tensor->shape.sizes[axis] == 1) continue;
    const int64_t stride = tensor->strides[axis];
    if (stride > INT32_MAX || stride < -INT32_MAX) return INT64_MAX;
    span += (tensor->shape.sizes[axis] - 1) * magnitude(stride);
  }
  return span;
}

static convc_status refuse_fixed_axis(const convc_rt_layer* layer, const convc_shape* given,
                                      int fixed_axis) {
  char built[4][24] = {"?", "?", "?", "?"};
  for (int axis = 0; axis < 4; ++axis) {
    if (layer->axes[axis].is_dynamic) continue;
    snprintf(built[axis], sizeof built[axis], "%lld",
             (long long)layer->kernel->input_shape.sizes[axis]);
  }
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_SHAPE,
                       "input has shape " CONVC_RT_SHAPE_FORMAT
                       ", but the kernel was built for [%s, %s, %s, %s], where axis %d is fixed",
                       CONVC_RT_SHAPE(given->sizes), built[0], built[1], built[2], built[3],
                       fixed_axis);
}

CONVC_RT_SHARED convc_status convc_rt_output_shape(const convc_rt_layer* layer,
                                                   const convc_shape* input, convc_shape* output) {
  if (!output)
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_NULL_POINTER, "the output shape is null");
  const convc_shape* typical = &layer->kernel->input_shape;
  const convc_shape given = input ? *input : *typical;
  convc_shape result;
  for (int axis = 0; axis < 4; ++axis) {
    const convc_rt_axis* rule = &layer->axes[axis];
    const int64_t size = given.sizes[axis];
    if (!rule->is_dynamic && size != typical->sizes[axis]) {
      return refuse_fixed_axis(layer, &given, axis);
    }
    if (size < 1 || size > INT32_MAX || size * rule->multiplier + rule->offset < rule->divisor) {
      const int64_t least =
          (rule->divisor - rule->offset + rule->multiplier - 1) / rule->multiplier;
      return convc_rt_fail(layer->kernel->name, CONVC_ERROR_SHAPE,
                           "input has shape " CONVC_RT_SHAPE_FORMAT
                           ", but axis %d must be from %lld to 2^31 - 1",
                           CONVC_RT_SHAPE(given.sizes), axis, (long long)(least < 1 ? 1 : least));
    }
    result.sizes[axis] = (size * rule->multiplier + rule->offset) / rule->divisor;
  }
  if (!item_fits(&given) || !item_fits(&result)) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_SHAPE,
                         "input " CONVC_RT_SHAPE_FORMAT " or output " CONVC_RT_SHAPE_FORMAT
                         " is over the limit of 2^31 - 1 elements in one batch item",
                         CONVC_RT_SHAPE(given.sizes), CONVC_RT_SHAPE(result.sizes));
  }
  for (int i = 1; i < 3; ++i) {
    const int axis = layer->order[i];
    if (given.sizes[axis] <= CONVC_RT_LONGEST_AXIS && result.sizes[axis] <= CONVC_RT_LONGEST_AXIS)
      continue;
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_SHAPE,
                         "input " CONVC_RT_SHAPE_FORMAT " or output " CONVC_RT_SHAPE_FORMAT
                         " is over the limit of 2^31 - 2^24 for a height or width",
                         CONVC_RT_SHAPE(given.sizes), CONVC_RT_SHAPE(result.sizes));
  }
  *output = result;
  return CONVC_OK;
}

static convc_status check_image(const convc_rt_layer* layer, const char* role,
                                const convc_tensor* tensor, const convc_shape* shape) {
  const convc_status status =
      convc_rt_check_tensor(layer->kernel->name, role, tensor, layer->kernel->dtype, shape);
  if (status != CONVC_OK) return status;
  if (layer->order[0] == 3 && shape->sizes[3] > 1 && tensor->strides[3] != 1) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_STRIDE,
                         "%s has a channel stride of %lld, but nhwc needs 1", role,
                         (long long)tensor->strides[3]);
  }
  if (convc_rt_span(tensor, 0) > INT32_MAX) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_STRIDE,
                         "%s has strides " CONVC_RT_SHAPE_FORMAT
                         ", which spread one batch item over more than 2^31 - 1 elements",
                         role, CONVC_RT_SHAPE(tensor->strides));
  }
  return CONVC_OK;
}

/* Each axis must step over everything that the axes with smaller strides cover. */
static int elements_are_distinct(const convc_tensor* tensor) {
  const int64_t* sizes = tensor->shape.sizes;
  for (int axis = 0; axis < 4; ++axis) {
    if (sizes[axis] == 1) continue;
    const int64_t stride = magnitude(tensor->strides[axis]);
    int64_t covered = 0;
    for (int other = 0; other < 4; ++other) {
      if (other != axis && sizes[other] > 1 && magnitude(tensor->strides[other]) <= stride) {
        covered += (sizes[other] - 1) * magnitude(tensor->strides[other]);
      }
    }
    if (covered >= stride) return 0;
  }
  return 1;
}

CONVC_RT_SHARED convc_status convc_rt_check_tensors(const convc_rt_layer* layer,
                                                    const convc_tensor* input,
                                                    const convc_tensor* residual,
                                                    const convc_tensor* output) {
  if (!input) return convc_rt_fail(layer->kernel->name, CONVC_ERROR_NULL_POINTER, "input is null");
  convc_shape shape;
  convc_status status = convc_rt_output_shape(layer, &input->shape, &shape);
  if (status == CONVC_OK) status = check_image(layer, "input", input, &input->shape);
  if (status == CONVC_OK) status = check_image(layer, "output", output, &shape);
  if (status != CONVC_OK) return status;
  if (!elements_are_distinct(output)) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_STRIDE,
                         "output has strides " CONVC_RT_SHAPE_FORMAT ", so its elements overlap",
                         CONVC_RT_SHAPE(output->strides));
  }
  if (output->data == input->data) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_ARGUMENT,
                         "input and output are the same memory");
  }
  if (layer->kernel->has_residual) return check_image(layer, "residual", residual, &shape);
  if (!residual) return CONVC_OK;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_ARGUMENT,
                       "a residual was given, but the kernel has none");
}
