#ifndef TENSOR_OF_H
#define TENSOR_OF_H

#include "convc/convc.h"
#include "upscale.h"

static inline convc_tensor tensor_of(const image* picture) {
  return convc_dense_tensor(picture->values, CONVC_F32,
                            convc_make_shape(1, picture->height, picture->width, CHANNELS));
}

#endif
