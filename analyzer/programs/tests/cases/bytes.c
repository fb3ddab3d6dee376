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
  assert(x[0] == 255 && x[1] == -256);
  assert(x[0] == -1); // violated: assert
}

void bytes_of_either(int which) {
  int a = 0, b = 0;
  char *p = (char *)(which ? &a : &b);
  *p = 1;
  assert(a == 0); // violated: assert
}

void bytes_of_a_mixed_struct(void) {
  struct {
    int whole;
    char tag;
  } both = {0, 0};
  *(char *)&both = 1;
  assert(both.whole == 1 && both.tag == 0);
}

void signed_and_unsigned_alias(void) {
  void *block = malloc(4);
  if (!block) return;
  int *a = block;
  unsigned *b = block;
  *a = 1;
  *b = -2;
  assert(*a == -2);
}

void bytes_through_void(void) {
  Tagged both = {0, 0};
  void *any = &both;
  char *bytes = any;
  *bytes = 1;
  assert(both.whole == 0); // violated: assert
}

int bytes_before_the_struct(void) {
  void *any = calloc(1, sizeof(Tagged));
  if (!any) return 0;
  *(char *)any = 1;
  return 1 / (((Tagged *)any)->whole - 1); // violated: div-zero
}

void a_twin_of_a_member(void) {
  struct { int a; unsigned b; } both = {0, 0};
  void *any = &both;
  *(unsigned *)any = 1;
  assert(both.a == 1 && both.b == 0);
}

void a_twin_of_an_array(void) {
  char text[2] = {0, 0};
  *(unsigned char *)text = 1;
  assert(text[0] == 1);
}

void a_twin_in_an_annotation(void) {
  char text[2] = {0, 0};
  *(unsigned char *)text = 1;
  //@ assert text[0] == 0; // violated: assert
}

void a_twin_of_a_variable(void) {
  char letter = 0;
  *(unsigned char *)&letter = 255;
  assert(letter == -1);
}

void a_twin_of_a_constant(void) {
  assert(*(const unsigned char *)"\xff" == 255);
}

void bytes_that_trade_places(int n) {
  int x = 0, y = 0;
  void *first = &x, *second = &y;
  char *a = first, *b = second;
  for (int k = 0; k < n; k++) {
    *a = 1;
    char *held = a;
    a = b, b = held;
  }
  assert(y == 0); // violated: assert
}

static void copy(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }

void copies_a_struct_to_an_array(void) {
  Mixed mixed = {1, 2};
  int array[2];
  copy(array, &mixed, sizeof array);
  assert(array[1] == 0); // violated: assert
}

void copies_a_float_to_an_integer(void) {
  float *value = calloc(1, sizeof *value);
  int bits;
  if (!value) return;
  *value = 1;
  copy(&bits, value, sizeof bits);
  assert(bits == 0); // violated: assert
}

void copies_from_inside_a_cell(void) {
  int from[2] = {-1, -1}, to;
  copy(&to, (char *)from + 1, sizeof to);
  assert(to == 0); // violated: assert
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
  assert(x != -1);
}

void sets_the_middle_of_a_cell(void) {
  int *x = calloc(1, sizeof *x);
  if (!x) return;
  memset((char *)x + 1, 1, 1);
  assert(*x != 0);
}

/*@ requires \valid(p) && *p == 1; */
void an_input_has_one_value(int *p) {
  char second = ((char *)p)[1];
  assert(second == 0); // unknown: assert
}

/*@ requires \valid(bytes) && \valid(at); */
void bytes_may_lie_in_any_object(unsigned char *bytes, int *at) {
  *at = 0, *bytes = 200;
  assert(*at == 0); // violated: assert
}

/*@ requires \valid(bytes) && \valid(at) && \separated(bytes, at); */
void unless_they_are_separated(signed char *bytes, int *at) {
  *at = 0, *bytes = 100;
  assert(*at == 0);
}

/*@ requires 0 <= n <= 9 && \valid(bytes + (0 .. n - 1)) && \valid(x); */
void a_loop_over_bytes(int8_t *bytes, float *x, int n) {
  *x = 0;
  for (int k = 0; k < n; k++) bytes[k] = 63;
  assert(*x == 0); // violated: assert
}

/*@ requires \valid(a) && \valid(b); */
void either_sign(int *a, unsigned *b) {
  *a = 0, *b = 1;
  assert(*a == 0); // violated: assert
}

/*@ requires \valid(x) && \valid(n); assigns *x, *n; ensures *n == 1; */
void two_types(float *x, int *n) { *n = 1, *x = 0; }

void one_object_as_two_types(void) {
  Mixed mixed = {0, 0};
  two_types(&mixed.scale, &mixed.count);
  two_types((float *)&mixed.count, &mixed.count); // unknown: alias
}

void past_a_member(void) {
  Mixed mixed = {0, 1};
  (&mixed.count)[1] = 0;
  assert(mixed.scale == 1); // violated: assert
}

struct row { int length; float cells[8]; };

/*@ requires \valid(row) && 0 <= row->length <= 8; */
void a_member_array_spares_its_neighbours(struct row *row) {
  for (int k = 0; k < row->length; k++) row->cells[k] = 0;
}

/*@ requires 0 <= at <= 4; */
int misaligned(int at) {
  _Alignas(4) unsigned char bytes[8] = {0};
  int aligned = *(int *)(bytes + 4), copied;
  memcpy(&copied, bytes + at, 4);
  int *word = (int *)(bytes + at); // unknown: bounds
  return *word; // violated: bounds
}

uint32_t bytes_make_a_word(void) {
  uint32_t word;
  for (int k = 0; k < 4; k++) ((uint8_t *)&word)[k] = 1;
  return word;
}

void padding_may_be_copied(void) {
  Tagged from, to;
  from.whole = 1, from.tag = 2;
  unsigned char *source = (void *)&from, *target = (void *)&to;
  for (int k = 0; k < 8; k++) target[k] = source[k]; // unknown: uninit
}

union halves { long long whole; struct { unsigned low; int high; } part; };

void integers_of_one_union(int x) {
  union halves both;
  both.part.low = 1 << 30, both.part.high = 0;
  assert(both.whole == 1 << 30);
  both.whole = x;
  assert(both.part.high == (x < 0 ? -1 : 0) && both.part.low == (unsigned)x);
  assert(both.part.high == 0); // violated: assert
}
