/* Creates a program's kernels, and launches them for its pipeline, which runs on the host. */
#include <string.h>

#include "launch.h"

CONVC_RT_SHARED size_t convc_rt_section_bytes(const convc_rt_section* section) {
  size_t bytes = (section->halide_type >> 8 & 0xff) / 8;
  for (int i = 0; i < 4 && section->extents[i] > 0; ++i) bytes *= (size_t)section->extents[i];
  return bytes;
}

/* Buffers are always set, since an app's may be a new one under an old handle. */
static int set_arguments(cl_kernel kernel, const convc_rt_launches* run,
                         const convc_rt_stage* stage, const int32_t* ints) {
  convc_rt_entries* entries = run->entries;
  const int images = entries->program->image_count;
  int error = 0;
  for (int i = 0; i < images && !error; ++i)
    error = convc_rt_cl.SetKernelArg(kernel, (uint32_t)i, sizeof(void*), &run->images[i]);
  for (int i = 0; i < images + stage->int_count; ++i) {
    const int32_t narrow = ints && i >= images ? ints[i - images] : 0;
    const int64_t number = i < images ? run->offsets[i] : narrow;
    if (i < CONVC_RT_KEPT_NUMBERS) {
      if (entries->latest == kernel && entries->numbers[i] == number) continue;
      entries->numbers[i] = number;
    }
    convc_rt_cl.SetKernelArg(kernel, (uint32_t)(images + stage->buffer_count + i),
                             i < images ? sizeof number : sizeof narrow,
                             i < images ? (const void*)&number : &narrow);
  }
  entries->latest = kernel;
  return error;
}

/* NVIDIA's driver understates what a kernel may have, so it is asked to launch one with no rows. */
static int try_empty_launch(const convc_rt_build* build, cl_kernel kernel,
                            convc_rt_entries* entries, const convc_rt_stage* stage,
                            cl_mem any_buffer, size_t work_items) {
  convc_rt_launches run;
  memset(&run, 0, sizeof run);
  run.entries = entries;
  for (int i = 0; i < entries->program->image_count; ++i) run.images[i] = any_buffer;
  const int error = set_arguments(kernel, &run, stage, NULL);
  return error ? error
               : convc_rt_cl.EnqueueNDRangeKernel(build->queue->handle, kernel, 1, NULL,
                                                  &work_items, &work_items, 0, NULL, NULL);
}

/* The size of the kernel's work-groups, or 0 if the device cannot run it. */
static size_t work_items_for(const convc_rt_build* build, const convc_rt_stage* stage,
                             cl_kernel kernel) {
  const convc_rt_limits* limits = build->limits;
  size_t items = (size_t)stage->work_group_size, most = limits->work_items;
  if (stage->kind == CONVC_RT_MATRIX_GROUPS && limits->tensor_cores >= CONVC_RT_MMA)
    return items + (size_t)(limits->tensor_cores == CONVC_RT_WGMMA ? stage->copying_items : 0);
  uint64_t local_bytes = 0;
  convc_rt_cl.GetKernelWorkGroupInfo(kernel, build->queue->device, CL_KERNEL_WORK_GROUP_SIZE,
                                     sizeof most, &most, NULL);
  convc_rt_cl.GetKernelWorkGroupInfo(kernel, build->queue->device, CL_KERNEL_LOCAL_MEM_SIZE,
                                     sizeof local_bytes, &local_bytes, NULL);
  if (most > limits->work_items) most = limits->work_items;
  if (stage->kind == CONVC_RT_ANY_GROUPS) {
    if ((uint64_t)stage->local_bytes > limits->local_bytes) return 1;
    while (items > most) items /= 2;
  }
  if (stage->local_bytes > 0)
    return items <= most && local_bytes <= limits->local_bytes ? items : 0;
  while (items > 1 && (items > most || (size_t)stage->work_group_size % items != 0)) --items;
  return items;
}

CONVC_RT_SHARED convc_status convc_rt_create_entries(const convc_rt_build* build, cl_program built,
                                                     const convc_rt_program* program,
                                                     const cl_mem buffers[CONVC_RT_OWN_BUFFERS],
                                                     convc_rt_entries* entries) {
  const convc_rt_limits* limits = build->limits;
  entries->program = program;
  int error = 0;
  for (int i = 0; i < 2 * program->stage_count && !error; ++i) {
    const convc_rt_stage* stage = &program->stages[i / 2];
    const char* entry = i % 2 ? stage->aligned_entry : stage->entry;
    if (!entry) continue;
    cl_kernel kernel = entries->kernels[i / 2][i % 2] =
        convc_rt_cl.CreateKernel(built, entry, &error);
    for (int b = 0; b < stage->buffer_count && !error; ++b) {
      error = convc_rt_cl.SetKernelArg(kernel, (uint32_t)(program->image_count + b), sizeof(void*),
                                       &buffers[b]);
    }
    if (error) break;
    const size_t items = entries->work_items[i / 2][i % 2] = work_items_for(build, stage, kernel);
    if (items == 0) {
      return convc_rt_fail(build->name, CONVC_ERROR_DEVICE_BUILD,
                           "the device cannot run work-groups of %d with %d bytes of local memory",
                           stage->work_group_size, stage->local_bytes);
    }
    entries->most_groups[i / 2] = limits->tensor_cores == CONVC_RT_WGMMA
                                      ? stage->resident_groups * (int)limits->compute_units
                                      : 0;
    if (stage->kind == CONVC_RT_MATRIX_GROUPS && limits->tensor_cores >= CONVC_RT_MMA)
      error = try_empty_launch(build, kernel, entries, stage, buffers[0], items);
  }
  return convc_rt_driver_status(build->name, error, "creating its kernels");
}

CONVC_RT_SHARED void convc_rt_release_entries(convc_rt_entries* entries) {
  for (int i = 0; i < 2 * CONVC_RT_MOST_STAGES; ++i) {
    if (entries->kernels[i / 2][i % 2]) convc_rt_cl.ReleaseKernel(entries->kernels[i / 2][i % 2]);
  }
  memset(entries, 0, sizeof *entries);
}

CONVC_RT_SHARED void convc_rt_launch_again(convc_rt_launches* run,
                                           const convc_rt_bound_kernel* bound) {
  run->error = convc_rt_cl.EnqueueNDRangeKernel(
      run->queue, bound->kernel, 1, NULL, &bound->work_items, &bound->in_group, 0, NULL, NULL);
  ++run->count;
}

CONVC_RT_SHARED int convc_rt_launch(void* launches, int index, int work_groups,
                                    const int32_t* ints) {
  convc_rt_launches* run = (convc_rt_launches*)launches;
  const convc_rt_entries* entries = run->entries;
  const convc_rt_program* program = entries->program;
  const convc_rt_stage* stage = &program->stages[index];
  if (run->error || work_groups < 1) return 0;
  int aligned = stage->aligned_entry != NULL;
  for (int i = 0; i < program->image_count && aligned; ++i)
    aligned = run->misalignments[i] % stage->alignments[i] == 0;
  cl_kernel kernel = entries->kernels[index][aligned];
  run->error = set_arguments(kernel, run, stage, ints);

  const int most = entries->most_groups[index];
  const size_t* in_group = &entries->work_items[index][aligned];
  const size_t work_items = (size_t)(most > 0 && most < work_groups ? most : work_groups) *
                            (stage->local_bytes > 0 ? *in_group : (size_t)stage->work_group_size);
  const convc_rt_bound_kernel bound = {kernel, work_items, *in_group};
  run->latest = bound;
  if (!run->error) convc_rt_launch_again(run, &bound);
  return 0;
}
