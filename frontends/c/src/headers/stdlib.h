#include <stddef.h>
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
void *malloc(size_t size), *calloc(size_t count, size_t size), *realloc(void *old, size_t size);
void free(void *block), abort(void), exit(int status), _Exit(int status);
int abs(int value), rand(void);
long labs(long value);
long long llabs(long long value);

static void *aligned_alloc(size_t alignment, size_t size) { return malloc(size); }

static int posix_memalign(void **result, size_t alignment, size_t size) {
  void *block = malloc(size);
  if (!block) return 12;
  *result = block;
  return 0;
}

static void srand(unsigned seed) {}
static int atoi(const char *text) { return __builtin_strlen(text), __builtin_unspecified(int); }
static long atol(const char *text) { return __builtin_strlen(text), __builtin_unspecified(long); }
static double atof(const char *text) { return __builtin_strlen(text), __builtin_unspecified(double); }
static int system(const char *command) { return command && __builtin_strlen(command), __any_int(); }

static void __parse(const char *text, char **end) {
  size_t used = __up_to(__builtin_strlen(text));
  if (end) *end = (char *)text + used;
}

static long strtol(const char *text, char **end, int base) { return __parse(text, end), __builtin_unspecified(long); }
static unsigned long strtoul(const char *text, char **end, int base) { return strtol(text, end, base); }
static long long strtoll(const char *text, char **end, int base) { return __parse(text, end), __builtin_unspecified(long long); }
static unsigned long long strtoull(const char *text, char **end, int base) { return strtoll(text, end, base); }
static double strtod(const char *text, char **end) { return __parse(text, end), __builtin_unspecified(double); }
static float strtof(const char *text, char **end) { return __parse(text, end), __builtin_unspecified(float); }

static void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
  char *bytes = items;
  if (count < 2 || !size) return;
  __shuffle(items, count, size);
  if (__in_proof()) {
    while (__any_int()) compare(bytes + __up_to(count - 1) * size, bytes + __up_to(count - 1) * size);
    __shuffle(items, count, size);
    return;
  }
  char held[size];
  for (size_t sorted = 1; sorted < count; sorted++)
    for (char *at = bytes + sorted * size; at > bytes && compare(at - size, at) > 0; at -= size) {
      __builtin_memcpy(held, at, size);
      __builtin_memcpy(at, at - size, size);
      __builtin_memcpy(at - size, held, size);
    }
}

static void *bsearch(const void *key, const void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *)) {
  char *bytes = (char *)items;
  if (count && __in_proof()) {
    while (__any_int()) compare(key, bytes + __up_to(count - 1) * size);
    char *found = bytes + __up_to(count - 1) * size;
    return compare(key, found) || __any_int() ? NULL : found;
  }
  for (size_t low = 0, high = count; !__in_proof() && low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = compare(key, bytes + middle * size);
    if (!order) return bytes + middle * size;
    if (order < 0) high = middle;
    else low = middle + 1;
  }
  return NULL;
}

char *getenv(const char *name);
int atexit(void (*handler)(void));
void *alloca(size_t size);
