/* The native methods of Enlarger.java. A handle is a session, whose context has the pool. */
#include <jni.h>
#include <math.h>

#include "convc/pool.h"
#include "enlarger.h"

#define METHOD(name) JNICALL Java_org_example_convc_Enlarger_##name

enum { SCALE = 3 };

static void fail(JNIEnv* java, const char* cause) {
  (*java)->ThrowNew(java, (*java)->FindClass(java, "java/lang/RuntimeException"), cause);
}

JNIEXPORT void METHOD(destroy)(JNIEnv* java, jclass type, jlong handle) {
  (void)java, (void)type;
  convc_session* session = (convc_session*)(intptr_t)handle;
  if (session) convc_destroy_pool(session->context.pool);
  convc_destroy_session(session);
  free(session);
}

JNIEXPORT jlong METHOD(create)(JNIEnv* java, jclass type, jint threads) {
  (void)type;
  convc_session* session = malloc(sizeof *session);
  if (!session || enlarger_create(session) != CONVC_OK) {
    fail(java, session ? convc_last_error() : "out of memory");
    convc_destroy_session(session);
    free(session);
    return 0;
  }
  /* If the threads cannot start, the caller's does all the work. */
  convc_use_pool(&session->context, convc_create_pool(threads));
  return (jlong)(intptr_t)session;
}

static void read_colours(const jint* pixels, size_t count, float* colours) {
  for (size_t i = 0; i < count; ++i) {
    for (int shift = 16; shift >= 0; shift -= 8)
      *colours++ = (float)(pixels[i] >> shift & 255) / 255;
  }
}

/* The model knows only colours, so each pixel's opacity is repeated. */
static void write_pixels(const float* colours, const jint* small, int width, int height,
                         jint* large) {
  for (int y = 0; y < height * SCALE; ++y) {
    for (int x = 0; x < width * SCALE; ++x) {
      uint32_t pixel = (uint32_t)small[y / SCALE * width + x / SCALE] >> 24;
      for (int c = 0; c < 3; ++c) pixel = pixel << 8 | (uint32_t)lrintf(255 * *colours++);
      *large++ = (jint)pixel;
    }
  }
}

JNIEXPORT void METHOD(run)(JNIEnv* java, jclass type, jlong handle, jintArray pixels, jint width,
                           jint height, jintArray enlarged) {
  (void)type;
  convc_session* session = (convc_session*)(intptr_t)handle;
  convc_array input = {NULL, CONVC_F32, {4, {1, height, width, 3}}};
  input.data = malloc(convc_array_bytes(&input));
  jint* small = (*java)->GetIntArrayElements(java, pixels, NULL);
  jint* large = small ? (*java)->GetIntArrayElements(java, enlarged, NULL) : NULL;
  const char* cause = "out of memory";
  if (input.data && large) {
    read_colours(small, (size_t)width * (size_t)height, input.data);
    cause = convc_run_session(session, &input) == CONVC_OK ? NULL : convc_last_error();
    if (!cause) write_pixels(session->outputs[0].data, small, width, height, large);
  }
  if (large) (*java)->ReleaseIntArrayElements(java, enlarged, large, 0);
  if (small) (*java)->ReleaseIntArrayElements(java, pixels, small, JNI_ABORT);
  free(input.data);
  if (cause && !(*java)->ExceptionCheck(java)) fail(java, cause);
}
