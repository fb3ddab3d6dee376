/* Objects that are reached as bytes, or as another type. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int whole; char tag; } Tagged;
typedef struct { int count; float scale; } Mixed;

/*@ requires \valid((char *)p + (0 .. n - 1));
    assigns ((char *)p)[0 .. n - 1]; */
void wipe(void *p, size_t n);

void a_callee_writes_bytes(void) {
  int x[2] = {1, 2};
  wipe(x, sizeof x);
  assert(x[0] == 1); // violated: assert
}

void bytes_in_the_middle(void) {
  int x[2] = {-1, -1};
  memset((char *)x + 1, 0, 4);
  assert(x[0] == -1); // unknown: assert
}

void bytes_of_either(int which) {
  int a = 0, b = 0;
  char *p = (char *)(which ? &a : &b);
  *p = 1; // unknown: unsupported
}

void bytes_of_a_mixed_struct(void) {
  struct {
    int whole;
    char tag;
  } both = {0, 0};
  *(char *)&both = 1; // unknown: unsupported
}

void signed_and_unsigned_alias(void) {
  void *block = malloc(4);
  if (!block) return;
  int *a = block;
  unsigned *b = block;
  *a = 1;
  *b = 2; // unknown: unsupported
}

void bytes_through_void(void) {
  Tagged both = {0, 0};
  void *any = &both;
  char *bytes = any;
  *bytes = 1; // unknown: unsupported
}

int bytes_before_the_struct(void) {
  void *any = calloc(1, sizeof(Tagged));
  if (!any) return 0;
  *(char *)any = 1;
  return ((Tagged *)any)->whole; // unknown: unsupported
}

void a_twin_of_a_member(void) {
  struct { int a; unsigned b; } both = {0, 0};
  void *any = &both;
  *(unsigned *)any = 1; // unknown: unsupported
}

char a_twin_of_an_array(void) {
  char text[2] = {0, 0};
  *(unsigned char *)text = 1;
  return text[0]; // unknown: unsupported
}

void a_twin_in_an_annotation(void) {
  char text[2] = {0, 0};
  *(unsigned char *)text = 1;
  //@ assert text[0] == 0 || \true; // unknown: unsupported
}

void a_twin_of_a_variable(void) {
  char letter = 0;
  *(unsigned char *)&letter = 1; // unknown: unsupported
}

int a_twin_of_a_constant(void) {
  return *(const unsigned char *)"a"; // unknown: unsupported
}

void bytes_that_trade_places(int n) {
  int x = 0, y = 0;
  void *first = &x, *second = &y;
  char *a = first, *b = second;
  for (int k = 0; k < n; k++) {
    *a = 1; // unknown: unsupported
    char *held = a;
    a = b, b = held;
  }
}

static void copy(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }

void copies_a_struct_to_an_array(void) {
  Mixed mixed = {1, 2};
  int array[2];
  copy(array, &mixed, sizeof array);
  assert(array[1] == 0); // unknown: assert
}

void copies_a_float_to_an_integer(void) {
  float *value = calloc(1, sizeof *value);
  int bits;
  if (!value) return;
  *value = 1;
  copy(&bits, value, sizeof bits);
  assert(bits == 0); // unknown: assert
}

void copies_from_inside_a_cell(void) {
  int from[2] = {-1, -1}, to;
  copy(&to, (char *)from + 1, sizeof to);
  assert(to == 0); // unknown: assert
}

void copies_a_struct_to_its_like(void) {
  Mixed from = {1, 2}, to;
  copy(&to, &from, sizeof to);
  assert(to.count == 1 && to.scale == 2);
}

/*@ requires 0 < n <= 99 && \valid(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    requires \separated(x + (0 .. n - 1), y + (0 .. n - 1));
    ensures \forall integer k; 0 <= k < n ==> y[k] == x[k]; */
void copies_through_the_heap(const float *x, float *y, int n) {
  void *held = malloc(n * sizeof *x);
  if (!held) abort();
  copy(held, x, n * sizeof *x);
  copy(y, held, n * sizeof *x);
  free(held);
}

void sets_past_a_member(void) {
  Mixed *mixed = malloc(sizeof *mixed);
  if (!mixed) return;
  mixed->scale = 1;
  memset(&mixed->count, 0, sizeof *mixed);
  assert(mixed->scale == 0);
}

float an_array_of_bytes_is_an_arena(void) {
  static _Alignas(float) uint8_t arena[64];
  float *values = (float *)arena;
  values[3] = 1;
  return values[3];
}

/* These hold, so no run may be said to break them. */

void sets_the_end_of_a_cell(void) {
  int x = -1;
  memset((char *)&x + 2, 0, 2);
  assert(x != -1); // unknown: assert
}

void sets_the_middle_of_a_cell(void) {
  int *x = calloc(1, sizeof *x);
  if (!x) return;
  memset((char *)x + 1, 1, 1);
  assert(*x != 0); // unknown: assert
}

/*@ requires \valid(p) && *p == 1; */
void an_input_has_one_value(int *p) {
  char second = ((char *)p)[1]; // unknown: unsupported
  assert(second == 0); // unknown: assert
}
