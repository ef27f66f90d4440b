/* Chooses the code that this CPU can run. */
#include "cpu_features.h"
#include "model.h"
#include "system_features.h"

/* cpuid takes tens of microseconds in a virtual machine. */
static int cpu_has(uint32_t wanted) {
  static uint32_t known;
  uint32_t features = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!features) {
    features = convc_rt_detect_cpu() | convc_rt_ask_system() | 1U << 31;
    __atomic_store_n(&known, features, __ATOMIC_RELAXED);
  }
  return convc_rt_has_all(features, wanted);
}

CONVC_RT_SHARED int convc_rt_cpu_variant(const convc_rt_model* model) {
  for (int i = 0; i < model->variant_count; ++i) {
    if (cpu_has(model->variants[i].cpu_features)) return i;
  }
  return -1;
}

CONVC_RT_SHARED convc_status convc_rt_find_variant(const convc_rt_model* model,
                                                   const convc_rt_variant** variant) {
  const int index = convc_rt_cpu_variant(model);
  *variant = &model->variants[index < 0 ? model->variant_count - 1 : index];
  if (index >= 0) return CONVC_OK;
  return convc_rt_fail(model->described->name, CONVC_ERROR_UNSUPPORTED_CPU,
                       "this CPU lacks the instructions of %s", (*variant)->schedule);
}
