/* The little that the runtime uses of a C library. For every system but Linux this takes the place
 * of the library's headers, so that building needs no SDK. The app's own library defines it all. */
#include <stdarg.h>
#include <stddef.h>

typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
#define INT32_MAX __INT32_MAX__
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MAX __INT64_MAX__
#define INT64_MIN (-INT64_MAX - 1)
#define UINT32_MAX __UINT32_MAX__
#define UINT64_MAX __UINT64_MAX__
#define PTRDIFF_MAX __PTRDIFF_MAX__
#define SIZE_MAX __SIZE_MAX__
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL

void* malloc(size_t size);
void* calloc(size_t count, size_t size);
void free(void* memory);
int memcmp(const void* a, const void* b, size_t size);
void* memcpy(void* to, const void* from, size_t size);
void* memmove(void* to, const void* from, size_t size);
void* memset(void* to, int byte, size_t size);
size_t strlen(const char* text);

/* For pictures. */
double ceil(double x);
double fabs(double x);
double rint(double x);
double sqrt(double x);
double trunc(double x);

#ifdef _WIN32
/* Microsoft's library has these only in its headers, and MinGW's has others. */
#define snprintf convc_rt_print
#define vsnprintf convc_rt_print_list
#endif
int snprintf(char* text, size_t size, const char* format, ...);
int vsnprintf(char* text, size_t size, const char* format, va_list arguments);

#ifdef __ANDROID__
#define AT_HWCAP 16
#define AT_HWCAP2 26
unsigned long getauxval(unsigned long type);
#endif

/* The rest is for OpenCL. */
#if defined(__ANDROID__) || defined(__APPLE__)
typedef struct {
  long words[8];
} pthread_mutex_t;
#ifdef __APPLE__
#define PTHREAD_MUTEX_INITIALIZER \
  {                               \
    { 0x32aaaba7 }                \
  }
typedef uint16_t mode_t;
#else
#define PTHREAD_MUTEX_INITIALIZER \
  {                               \
    { 0 }                         \
  }
typedef uint32_t mode_t;
#endif
int pthread_mutex_lock(pthread_mutex_t* mutex);
int pthread_mutex_unlock(pthread_mutex_t* mutex);

#define RTLD_NOW 2
void* dlopen(const char* path, int flags);
void* dlsym(void* library, const char* name);
char* dlerror(void);

typedef struct FILE FILE;
typedef long ssize_t;
#define SEEK_SET 0
#define SEEK_END 2
FILE* fopen(const char* path, const char* mode);
size_t fread(void* to, size_t size, size_t count, FILE* file);
int fseek(FILE* file, long offset, int origin);
long ftell(FILE* file);
int fclose(FILE* file);
int mkdir(const char* path, mode_t mode);
int mkstemp(char* pattern);
ssize_t write(int file, const void* from, size_t size);
int close(int file);
int rename(const char* from, const char* to);
int unlink(const char* path);

int atoi(const char* text);
char* getenv(const char* name);
char* strchr(const char* text, int character);
int strcmp(const char* a, const char* b);
size_t strcspn(const char* text, const char* characters);
char* strdup(const char* text);
int strncasecmp(const char* a, const char* b, size_t size);
size_t strspn(const char* text, const char* characters);
char* strstr(const char* text, const char* part);
long strtol(const char* text, char** end, int base);
#endif

/* The compiler calls this for a large frame. It stays within the object; see stack_probe.c. */
#if defined(_WIN32) && defined(__x86_64__)
__asm__(".text\n__chkstk: jmp convc_sp");
#endif
