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

/*@ requires \valid_read(from) && \valid(to); assigns *to; ensures *to == *from; */
void copies(const int *from, int *to);

int presumed_to_write(void) {
  int x, y;
  has_no_other_purpose(&x);
  copies(&x, &y);
  halves(&y);
  return y; // unknown: uninit
}

int copied_from_what_is_written(void) {
  int x, y = 1, z;
  has_no_other_purpose(&x);
  copies(&y, &z);
  return z;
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

int a_cell_outside_the_frame_is_an_input(void) {
  int y[2];
  copies_down(y); // unknown: uninit
  return y[0];
}

/*@ requires 0 <= k <= n && \valid(y + (0 .. n - 1)); assigns y[0 .. k - 1];
    ensures \forall integer j; 0 <= j < k ==> y[j] == 0; */
void clears_the_start(int *y, int k, int n);

int cells_that_no_clause_reads_may_be_unset(void) {
  int y[2], z[40];
  y[1] = 1;
  copies_down(y);
  clears_the_start(z, 30, 40);
  return y[0] + z[29];
}

/*@ requires \valid(p);
    ensures \initialized(\result); // unknown: uninit
*/
int *hands_back(int *p) { return p; }

/*@ requires \valid(p) && \valid(q); ensures \initialized(\result); */
int *writes_and_hands_back(int *p, int *q) {
  *p = *q;
  return p;
}

/*@ requires 0 < n && \valid_read(rows + (0 .. n - 1)) && \forall integer k; 0 <= k < n ==> \valid(rows[k]);
    ensures \forall integer k; 0 <= k < n ==> \initialized(rows[k]); // unknown: uninit
*/
void writes_no_row(float **rows, int n) { float *first = rows[0]; }

/*@ assigns \nothing; */
int second(struct pair pair) { return pair.b; } // violated: uninit
/*@ assigns \nothing; */
int first(struct pair pair) { return pair.a; }
/*@ assigns \nothing; */
void shows(struct pair pair);

void passes_half_a_struct(unsigned rare) {
  struct pair pair;
  pair.a = 1;
  first(pair);
  if (rare * 31 == 123456789) second(pair);
  shows(pair); // unknown: uninit
}

struct pair last_pair;
/*@ assigns \nothing; */
int last_second(void) { return last_pair.b; } // violated: uninit

void keeps_half_a_struct(unsigned rare) {
  struct pair pair;
  pair.a = 1;
  last_pair = pair;
  if (rare * 31 == 123456789) last_second();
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
