#include <stddef.h>
/* A stream is a block of its own, so that using a null or a closed one is an access outside a buffer. */
typedef struct __file { int __state; } FILE;
static const FILE __streams[3];
#define stdin ((FILE *)&__streams[0])
#define stdout ((FILE *)&__streams[1])
#define stderr ((FILE *)&__streams[2])
#define EOF (-1)
#define BUFSIZ 8192
#define FILENAME_MAX 4096
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
void *__builtin_calloc(size_t count, size_t size), __builtin_free(void *block);

static void __use(FILE *file) { __send(file, sizeof *file); }
static int __status(FILE *file) { return __use(file), __any_int() < 0 ? EOF : 0; }

static FILE *fopen(const char *path, const char *mode) {
  __builtin_strlen(path), __builtin_strlen(mode);
  return __builtin_calloc(1, sizeof(FILE));
}

static int fclose(FILE *file) {
  int status = __status(file);
  if (file != stdin && file != stdout && file != stderr) __builtin_free(file);
  return status;
}

static int fflush(FILE *file) { return __status(file ? file : stdout); }
static int feof(FILE *file) { return __use(file), __any_int(); }
static int ferror(FILE *file) { return __use(file), __any_int(); }
static int fseek(FILE *file, long offset, int origin) { return __status(file); }
static long ftell(FILE *file) { return __status(file) ? -1 : (long)(__any_size() / 2 & (unsigned long)-1 / 2); }
static void rewind(FILE *file) { __use(file); }
static int fputc(int c, FILE *file) { return __status(file) ? EOF : (unsigned char)c; }
static int putc(int c, FILE *file) { return fputc(c, file); }
static int putchar(int c) { return fputc(c, stdout); }
static int fgetc(FILE *file) { return __status(file) ? EOF : (unsigned char)__any_int(); }
static int getc(FILE *file) { return fgetc(file); }
static int getchar(void) { return fgetc(stdin); }
static int fputs(const char *text, FILE *file) { return __use(file), __print("%s", text); }
static int puts(const char *text) { return __print("%s", text); }
static void perror(const char *text) { text && __builtin_strlen(text); }

/* How many of the items a stream takes or gives. */
static size_t __transferred(size_t size, size_t count, FILE *file) {
  if (size && count > (size_t)-1 / size) __builtin_unreachable();
  size_t missing = __status(file) ? __any_size() : 0;
  return size && missing < count ? count - missing : 0;
}

static size_t fwrite(const void *from, size_t size, size_t count, FILE *file) {
  __send(from, size * count);
  return __transferred(size, count, file);
}

static size_t fread(void *to, size_t size, size_t count, FILE *file) {
  size_t done = __transferred(size, count, file);
  __receive(to, size * done);
  /* The item after the last whole one may be read in part. */
  if (done < count) __overwrite((char *)to + size * done, size);
  return done;
}

/* Writes a string of this length, or as much of it as there is room for. */
static int __store_text(char *to, size_t room, size_t length) {
  if (room) {
    size_t kept = length < room ? length : room - 1;
    __receive(to, kept);
    to[kept] = 0;
  }
  return length > 2147483647 ? -1 : (int)length;
}

/*@ requires \separated(output + (0 .. written - 1), string + (0 .. read - 1)); */
static void __apart(const char *output, size_t written, const char *string, size_t read) {}

/* No string that is printed may overlap the output (C11 7.21.6.5). The length of the output is passed on. */
static size_t __apart_from_output(const char *to, size_t room, size_t length, const char *text) {
  __apart(to, length < room ? length + 1 : room, text, __builtin_strlen(text) + 1);
  return length;
}

static char *fgets(char *to, int room, FILE *file) {
  if (room < 1 || __status(file)) return NULL;
  __store_text(to, room, __any_size());
  return to;
}

#define printf __print
#define fprintf(file, ...) (__use(file), __print(__VA_ARGS__))
#define sprintf(to, ...) __print_into(to, (size_t)-1, __VA_ARGS__)
#define snprintf(to, room, ...) __print_into(to, room, __VA_ARGS__)

/* The front end makes a format of `scanf` into one of these calls for each item, around one of `__matches`. */
static int __matches(size_t items) { return (int)__up_to(items + 1) - 1; }

static int __scan_value(int matches, int position, void *to, size_t size) {
  if (position < matches) __receive(to, size);
  else __overwrite(to, size);
  return matches;
}

static int __scan_text(int matches, int position, void *to, size_t longest) {
  if (position < matches) __store_text(to, (size_t)-1, __up_to(longest));
  return matches;
}

#define scanf(...) __scan(__VA_ARGS__)
#define fscanf(file, ...) (__use(file), __scan(__VA_ARGS__))
#define sscanf(text, ...) (__builtin_strlen(text), __scan(__VA_ARGS__))

int remove(const char *path), fileno(FILE *file);
int vprintf(const char *format, __builtin_va_list list), vfprintf(FILE *file, const char *format, __builtin_va_list list);
int vsnprintf(char *to, size_t room, const char *format, __builtin_va_list list);
FILE *popen(const char *command, const char *mode), *tmpfile(void);
