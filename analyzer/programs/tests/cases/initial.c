/* What initializers and callees are known to write. */
#include <assert.h>
#include <errno.h>
#include <math.h>

/*@ requires \valid(p); assigns *p; */
int may_write(int *p);
/*@ requires \valid(p); assigns *p; */
void has_no_other_purpose(int *p);
/*@ requires \valid(p); assigns *p; ensures \result == 0 ==> \initialized(p); */
int tries(int *p);
/*@ requires \valid(y + (0 .. n - 1)); assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> 0 <= y[k] <= 1; */
void fills(float *y, int n);
/*@ requires \valid(y + (0 .. 1)); assigns y[0 .. 1]; ensures y[0] == 0; */
void starts(int *y);
/*@ requires \valid(p); assigns *p; ensures *p == \old(*p) / 2; */
void halves(int *p);

int allowed_to_write(void) {
  int x;
  may_write(&x);
  return x; // unknown: uninit
}

int taken_to_write(void) {
  int x;
  has_no_other_purpose(&x);
  return x;
}

int promised_to_write(void) {
  int x;
  return tries(&x) ? 0 : x;
}

float given_a_value(void) {
  float y[40];
  fills(y, 39);
  float last = y[38];
  return last + y[39]; // violated: uninit
}

int given_one_value(void) {
  int y[2];
  starts(y);
  int first = y[0];
  return first + y[1]; // unknown: uninit
}

void read_by_the_callee(void) {
  int x;
  halves(&x); // unknown: uninit
}

/*@ requires \valid(p) && \valid(q); assigns *p, *q;
    ensures \initialized(p);
    ensures \initialized(q); // unknown: uninit
*/
void an_empty_promise(int *p, int *q) { *p = 1; }

union word { char low; unsigned char bytes[4]; };
struct pair { int a, b; };
struct outer { int first; struct pair inner; };

void the_rest_of_a_union(void) {
  union word word = {1};
  assert(word.low == 1);
  assert(word.bytes[3] == 0); // unknown: assert
}

void a_member_given_again(void) {
  struct pair pair = {1, 2};
  struct outer anew = {.inner.b = 5, .first = 0, {3}}, mixed = {.inner = pair, .inner.a = 3};
  assert(anew.inner.b == 0 && mixed.inner.a == 3);
  assert(mixed.inner.b == 2); // unknown: assert
}

void a_value_that_may_not_be_evaluated(int k) {
  int a[1] = {[0] = k = 1, [0] = 2}; // unknown: unsupported
}

/*@ ensures errno == 0; // unknown: assert
*/
void the_library_sets_it(double x) {
  int *code = (int *)&errno;
  *code = 0;
  x = log(x);
  assert(*code == 0); // unknown: assert
}

/*@ requires \valid(x) && \valid(n) && (void *)x == (void *)n; */
void one_object_as_two_types(float *x, int *n) {
  *n = 0;
  *x = 1;
  assert(*n == 0); // unknown: assert
}

/*@ requires \valid(p + (0 .. 1)); assigns p[0]; ensures p[0] == p[1]; */
void copies_down(int *p);

int a_cell_outside_the_frame_stays_unwritten(void) {
  int y[2];
  copies_down(y);
  return y[1]; // unknown: uninit
}

/*@ requires \valid(p) && \valid(q); assigns *p, *q;
    ensures \initialized(c ? p : q); // unknown: uninit
*/
void writes_neither(int *p, int *q, int c) {}

struct ends { struct { int a, b; } first; int middle; struct { int a, b; } last; };

void braces_cut_a_struct_value(void) {
  struct ends other = {{1, 2}, 3, {4, 5}};
  struct { struct ends s; } outer = {.s = other, .s.last = {}};
  assert(outer.s.last.a == 4); // unknown: assert
}

void inner_braces_chose_another_member(void) {
  struct { union { long long w; struct { int low, high; } s; } u; } h = {.u = {.w = -1}, .u.s.low = 2};
  assert(h.u.s.low == 2);
  assert(h.u.s.high == -1); // unknown: assert
}
