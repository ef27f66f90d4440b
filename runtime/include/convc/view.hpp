// Typed tensor views for C++. A library's header overloads k_pack and k_run for them, so that a
// wrong element type, or a constant output, fails to compile.
#ifndef CONVC_VIEW_HPP
#define CONVC_VIEW_HPP

#include <cstdint>
#include <type_traits>

#include "convc.h"
#include "half.h"

namespace convc {

// An IEEE binary16 value. It is a type of its own so that no integer is taken for one.
struct Half {
  std::uint16_t bits;

  static Half from(float value) { return {convc_f32_to_f16(value)}; }
  explicit operator float() const { return convc_f16_to_f32(bits); }
};

constexpr convc_dtype dtype_of(const float* /*unused*/) {
  return CONVC_F32;
}
constexpr convc_dtype dtype_of(const Half* /*unused*/) {
  return CONVC_F16;
}
constexpr convc_dtype dtype_of(const std::uint8_t* /*unused*/) {
  return CONVC_U8;
}
constexpr convc_dtype dtype_of(const std::int8_t* /*unused*/) {
  return CONVC_S8;
}
constexpr convc_dtype dtype_of(const std::int32_t* /*unused*/) {
  return CONVC_S32;
}

template <typename T>
class View {
 public:
  View(T* data, convc_shape shape) : tensor_(convc_dense_tensor(data, dtype_of(data), shape)) {}

  // A view of T is also a view of const T.
  template <typename U, typename = typename std::enable_if<std::is_same<const U, T>::value>::type>
  View(const View<U>& other) : tensor_(*other.tensor()) {}  // NOLINT(google-explicit-constructor)

  // `count` positions from `first` along one axis.
  View slice(int axis, std::int64_t first, std::int64_t count) const {
    View part = *this;
    part.tensor_.data =
        const_cast<typename std::remove_const<T>::type*>(data()) + first * tensor_.strides[axis];
    part.tensor_.shape.sizes[axis] = count;
    return part;
  }

  T* data() const { return static_cast<T*>(tensor_.data); }
  const convc_tensor* tensor() const { return &tensor_; }
  convc_tensor* tensor() { return &tensor_; }

 private:
  convc_tensor tensor_;
};

}  // namespace convc

#endif
