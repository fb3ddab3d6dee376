/* `qsort` and `bsearch`, with the functions that they call. */
#include <assert.h>
#include <stdlib.h>

struct score { float value; int label; };

static int by_value(const void *a, const void *b) {
  const struct score *x = a, *y = b;
  return (x->value < y->value) - (x->value > y->value);
}

static int by_sign(const void *a, const void *b) { return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b); }
static int by_difference(const void *a, const void *b) { return *(const int *)a - *(const int *)b; } // violated: int-overflow

/*@ requires 0 < n && \valid(scores + (0 .. n - 1)) && \valid_read(names + (0 .. 9));
    requires \forall integer k; 0 <= k < n ==> 0 <= scores[k].label < 10; */
long the_best_keeps_its_label(struct score *scores, int n, const long *names) {
  qsort(scores, n, sizeof *scores, by_value);
  return names[scores[0].label];
}

/*@ requires 0 <= n && \valid(x + (0 .. n - 1)); */
void subtracts(int *x, int n) { qsort(x, n, sizeof *x, by_difference); }

void sorts_too_many(void) {
  int x[2] = {2, 1};
  qsort(x, 3, sizeof *x, by_sign); // violated: bounds
}

void moves_elements(void) {
  int x[3] = {3, 1, 2};
  qsort(x, 3, sizeof *x, by_sign);
  assert(1 <= x[0] && x[0] <= 3);
  assert(x[0] == 3); // violated: assert
}

/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)); ensures \result == 0 || \result == key; */
int finds(const int *x, int n, int key) {
  const int *found = bsearch(&key, x, n, sizeof *x, by_sign);
  return found ? *found : 0;
}

int may_find_nothing(int key) {
  const int x[2] = {1, 2}, *found = bsearch(&key, x, 2, sizeof *x, by_sign);
  return *found; // violated: bounds
}
