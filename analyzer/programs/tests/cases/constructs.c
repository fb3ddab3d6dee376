/* Unions, bit-fields, pointers to functions, jumps, variadic calls and GNU C. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef union { uint32_t word; uint8_t bytes[4]; float real; } Word;

void a_union_has_one_set_of_bytes(void) {
  Word w = {0x0102};
  w.bytes[3] = 1;
  assert(w.bytes[0] == 2 && w.word == 0x01000102);
  w.real = 1;
  assert(w.word == 0x01000102); // violated: assert
}

uint32_t a_part_of_a_union(void) {
  Word w;
  w.bytes[0] = 1;
  return w.word; // violated: uninit
}

struct flags { char tag; unsigned low : 3, high : 7; int sign : 4; _Bool on : 1; };
_Static_assert(sizeof(struct flags) == 4, "bit-fields share a unit with their neighbours");

void bit_fields(unsigned char x) {
  struct flags f = {1, 7, 100, -8};
  f.low++, f.on = 2;
  assert(f.low == 0 && f.high == 100 && f.sign == -8 && f.on == 1 && f.tag == 1);
  f.sign = x; // violated: int-overflow
}

struct tagged { int kind; union { int whole; float real; }; char rest[]; };
_Static_assert(offsetof(struct tagged, real) == 4 && sizeof(struct tagged) == 8, "unnamed and flexible members");

#pragma pack(push, 1)
struct header { char kind; int size; };
#pragma pack(pop)
_Static_assert(sizeof(struct header) == 5 && sizeof(struct { char a; _Alignas(16) char b; }) == 32, "attributes");

/*@ requires \valid_read(h); */
int packed(struct header *h) {
  if (h->kind) return 0;
  return h->size; // unknown: unsupported
}

static int twice(int x) { return 2 * x; }
static int inverse(int x) {
  return 8 / x; // violated: div-zero
}

int pointers_to_functions(unsigned char which) {
  int (*table[3])(int) = {twice, &inverse};
  assert((*table[0])(2) == 4 && table[1](2) == 4);
  return table[which % 3](0); // violated: bounds
}

/*@ requires callback != \null; */
int a_pointer_from_outside(int (*callback)(void)) {
  return callback(); // unknown: unsupported
}

/*@ requires \valid_read(port); */
void a_volatile_object_may_change(volatile int *port) {
  int once = *port;
  assert(once == once);
  assert(once == *port); // violated: assert
}

void halves(_Float16 x) {
  assert((_Float16)2049 == 2048);
  assert(x <= 65504 || x != x); // violated: assert
}

/*@ requires 0 < n <= 8; */
void jumps(int n, int skips) {
  int cells[8], k = 0;
  if (skips) goto inside;
  while (k < n) {
    cells[k] = 0;
  inside:
    k++;
  }
  k = 0;
again:
  cells[k] = 1;
  if (++k <= n) goto again2;
  return;
again2:
  if (k < n) goto again;
  cells[k] = 1; // violated: bounds
}

int cases_inside_a_loop(unsigned char which) {
  int count = 0, rounds = 2;
  switch (which) {
    case 0: do {
      count++;
    case 1 ... 2:
      count++;
    } while (--rounds);
  }
  return 8 / (count - 3); // violated: div-zero
}

static int last(int count, ...) {
  va_list list;
  int value = 0;
  va_start(list, count);
  for (int k = 0; k < count; k++) value = va_arg(list, int); // violated: bounds
  va_end(list);
  return value;
}

void variadic(void) {
  assert(last(2, 7, 9) == 9);
  last(2, 7);
}

void gnu(int x) {
  __typeof__(x) y = x ?: 3;
  __asm__ volatile("" ::: "memory");
  assert(y != 0 && _Generic(1.0f, float: 1, default: 0) && __builtin_clz(1) == 31);
}

void compilers_differ_on_a_wide_bit_field(void) {
  struct { unsigned long x : 40; } wide = {0}; // unknown: unsupported
}

void release(int **block);

void a_pointer_with_a_cleanup_function(void) {
  __attribute__((cleanup(release))) int *block = 0; // unknown: unsupported
}
