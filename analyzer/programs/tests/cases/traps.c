/* Claims that are false on some machine, and that a careless model of C proves. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void zeros_have_signs(float a, float b) {
  if (a == b && a == 0) assert(1 / a == 1 / b); // unknown: assert
}

void constant_zeros_have_signs(void) {
  assert(copysignf(1, 0.0f) == copysignf(1, -0.0f)); // violated: assert
}

void angles_see_signs(void) {
  assert(atan2f(0.0f, -1) == atan2f(-0.0f, -1)); // violated: assert
}

void powers_see_signs(void) {
  assert(powf(0.0f, -1) == powf(-0.0f, -1)); // violated: assert
}

void one_division_in_a_loop(void) {
  float zeros[2] = {0.0f, -0.0f}, y[2];
  for (int k = 0; k < 2; k++) y[k] = 1 / zeros[k];
  assert(y[0] == y[1]); // violated: assert
}

/*@ requires 1.0 <= a <= 2.0 && a == b; */
void other_quotients_are_equal(float a, float b) {
  if (a == b) assert(3 / a == 3 / b);
}

/*@ requires 1.0 <= a <= 2.0; */
void products_may_be_fused(float a) {
  float square = a * a;
  assert(a * a - square == 0); // unknown: assert
}

void constants_may_be_fused(void) {
  float tenth = 0.1f;
  assert(tenth * 10 == 1);
  assert(tenth * 10 - 1 == 0); // unknown: assert
}

/*@ requires 2.0 <= a <= 2.5; */
void fused_products_may_not_overflow(float a) {
  assert(isinf(a * 2e38f - 3e38f)); // unknown: assert
}

void constants_may_be_nan(int which) {
  float value = which ? NAN : 1;
  assert(!isnan(value)); // violated: assert
}

typedef struct {
  int a, b;
} Pair;

int copies_unset_members(int n) {
  Pair set = {1, 2}, unset;
  for (int k = 0; k < n; k++) set = unset;
  return set.a; // violated: uninit
}

int copies_unset_bytes(int n) {
  int set[2] = {1, 2}, unset[2];
  for (int k = 0; k < n; k++) memcpy(set, unset, sizeof set);
  return set[1]; // violated: uninit
}

int copies_set_members(int n) {
  Pair last = {1, 2}, next[2] = {{3, 4}, {5, 6}};
  for (int k = 0; k < n; k++) last = next[k % 2];
  return last.a;
}

float copies_unset_bits(void) {
  uint32_t bits[1];
  float value[1];
  memcpy(value, bits, 4);
  return value[0]; // violated: uninit
}

float copies_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

/*@ requires \valid(p); */
void scribble(int *p) { *p = 7; }

void a_member_escapes(void) {
  Pair pair = {1, 2};
  scribble(&pair.b);
  assert(pair.b == 2); // violated: assert
}

int a_member_outlives_its_struct(void) {
  int *p;
  {
    Pair pair = {1, 2};
    p = &pair.a;
  }
  return *p; // violated: bounds
}

int a_literal_ends_with_its_block(void) {
  int *p;
  { p = (int[]){1, 2}; }
  return *p; // unknown: bounds
}

/*@ assigns \nothing;
    ensures (uint8_t)\result == (uint8_t)5; */
int low_byte_is_five(void) { return 261; }

void only_the_low_byte_is_known(void) {
  assert(low_byte_is_five() == 5); // violated: assert
}

/*@ logic integer steps(real x, integer n) = n < x ? 0 : steps(x, n - 1) + 1; */

/*@ requires 0.25 <= x <= 0.75;
    ensures 2 * steps(x, 2) > 4; // violated: assert
*/
void a_base_case_between_integers(double x) {}

void infinities_have_either_sign(float x) {
  assert(isinf(x) >= 0); // violated: assert
}

void or_only_one(void) {
  assert(isinf(-INFINITY) == -1); // unknown: assert
}

void remainders_by_zero_are_open(int x, int y) {
  //@ assert y != 0 || x % y == x; // unknown: assert
}

/*@ logic integer endless(integer n) = endless(n) + 1; */

void an_endless_definition_proves_nothing(int n) {
  //@ assert endless(n) == 7; // unknown: assert
}

/*@ requires \valid_read(x + (0 .. 1)); assigns \nothing; */
int first(const int *x) {
  return x[0]; // violated: uninit
}

/*@ requires \valid(x + (0 .. 1)); assigns x[0 .. 1]; */
void sets_the_first(int *x) { x[0] = 1; }

/*@ requires \valid_read(x); assigns \nothing; */
int elsewhere(const int *x);

int valid_is_not_written(int which) {
  int x[2];
  if (which == 0) return first(x);
  if (which == 1) return elsewhere(x); // unknown: uninit
  sets_the_first(x);
  if (which == 2) return x[0];
  return x[1]; // violated: uninit
}

/*@ requires 0 < n; */
void the_stack_has_an_end(int n) {
  float row[n]; // violated: bounds
  row[0] = 0;
}

/*@ predicate same(int *a, integer from, integer to) = a[from] == a[to];
    predicate same(int *a, integer at, int value) = a[at] == value; */

/*@ requires \valid(a + (0 .. 1)) && 0 <= v <= 1;
    ensures same(a, 0, 1) && same(a, 1, (int)7);
    ensures same(a, 0, v); // violated: assert
*/
void the_closest_definition_is_meant(int *a, int v) { a[0] = a[1] = 7; }

static int nothing_calls_this(const int *p) { return *p; }

int an_initializer_reads_its_own_object(void) {
  int cells[2] = {cells[1], 1}; // unknown: uninit
  return cells[0];
}

void the_last_member_of_a_union_replaces_the_others(void) {
  union { char c; int i; } both = {.i = 0x500, .c = 1};
  assert(both.i == 0x501); // unknown: assert
}
