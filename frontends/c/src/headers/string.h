#include <stddef.h>
void *memcpy(void *to, const void *from, size_t size), *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size), *__builtin_malloc(size_t size);

/*@ logic integer strlen(char *text) = \length(text); */

static size_t strlen(const char *text) { return __builtin_strlen(text); }

/* C gives only the sign of a comparison. */
static int __ordered(unsigned char a, unsigned char b) {
  int size = a == b ? 0 : __any_int();
  return a == b ? 0 : (a < b ? -1 : 1) * (size > 0 ? size : 1);
}

static int memcmp(const void *a, const void *b, size_t size) {
  const unsigned char *x = a, *y = b;
  __send(a, size), __send(b, size);
  for (size_t k = 0; k < size; k++)
    if (x[k] != y[k]) return __ordered(x[k], y[k]);
  return 0;
}

static int strncmp(const char *a, const char *b, size_t limit) {
  for (size_t k = 0; k < limit; k++)
    if (a[k] != b[k] || !a[k]) return __ordered(a[k], b[k]);
  return 0;
}

static int strcmp(const char *a, const char *b) {
  size_t first = strlen(a), second = strlen(b);
  for (size_t k = 0; k <= first && k <= second; k++)
    if (a[k] != b[k]) return __ordered(a[k], b[k]);
  return 0;
}

static size_t strnlen(const char *text, size_t limit) {
  size_t length = 0;
  while (length < limit && text[length]) length++;
  return length;
}

static char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }
static char *strcat(char *to, const char *from) { return strcpy(to + strlen(to), from), to; }

static char *strncpy(char *to, const char *from, size_t size) {
  size_t length = strnlen(from, size);
  memcpy(to, from, length);
  memset(to + length, 0, size - length);
  return to;
}

static char *strdup(const char *text) {
  char *copy = __builtin_malloc(strlen(text) + 1);
  return copy ? strcpy(copy, text) : NULL;
}

static void *memchr(const void *from, int byte, size_t size) {
  unsigned char *bytes = (unsigned char *)from;
  for (size_t k = 0; k < size; k++)
    if (bytes[k] == (unsigned char)byte) return bytes + k;
  return NULL;
}

static char *strchr(const char *text, int byte) { return memchr(text, byte, strlen(text) + 1); }

static char *strrchr(const char *text, int byte) {
  for (size_t k = strlen(text) + 1; k > 0; k--)
    if ((unsigned char)text[k - 1] == (unsigned char)byte) return (char *)text + k - 1;
  return NULL;
}

static char *strstr(const char *text, const char *part) {
  size_t whole = strlen(text), length = strlen(part);
  for (size_t k = 0; k + length <= whole; k++)
    if (!memcmp(text + k, part, length)) return (char *)text + k;
  return NULL;
}

static size_t strspn(const char *text, const char *set) { return strlen(set), __up_to(strlen(text)); }
static size_t strcspn(const char *text, const char *set) { return strspn(text, set); }
static void bzero(void *to, size_t size) { memset(to, 0, size); }

char *strncat(char *to, const char *from, size_t limit), *strtok(char *text, const char *set), *strerror(int code);
int strcasecmp(const char *a, const char *b);
