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

char *getenv(const char *name);
int atexit(void (*handler)(void));
void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
void *bsearch(const void *key, const void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
void *alloca(size_t size);
