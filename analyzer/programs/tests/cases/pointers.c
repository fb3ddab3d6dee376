/* Comparisons of pointers. */
#include <assert.h>
#include <stdlib.h>

/*@ requires 0 < n && \valid_read(x + (0 .. n - 1)); */
int tests_the_sum(const int *x, size_t n, size_t at) {
  return x + at < x + n ? x[at] : 0; // violated: int-overflow
}

/*@ requires \valid_read(x + (0 .. 3)) && 0 <= back; */
int tests_the_difference(const char *x, long back) {
  return x - back >= x ? *(x - back) : 0; // unknown: int-overflow
}

/*@ requires \valid_read(x + (0 .. 3)); */
int walks_past_the_start(const int *x) {
  int first = 0;
  for (const int *at = x + 3; at >= x; at--) first = *at;
  return first;
}

/*@ requires \valid_read(x + (0 .. n - 1)); */
int walks_to_the_end(const int *x, size_t n) {
  int last = 0;
  for (const int *p = x; p < x + n; p++) last = *p;
  return last;
}

void a_block_may_grow_where_it_is(void) {
  int *old = malloc(sizeof *old), *new;
  if (!old || !(new = realloc(old, 2 * sizeof *old))) return;
  assert(new != old); // unknown: assert
}

int weights[2], biases[2];

void one_array_may_follow_another(void) {
  assert(weights != biases && weights + 1 != biases);
  assert(weights + 2 != biases); // unknown: assert
}

void literals_may_be_shared(void) {
  const char *first = "relu", *second = "relu";
  assert(first == second); // unknown: assert
}

struct cache { float *rows, *row, *sums; };

/*@ requires 0 < n <= 999 && \valid(c) && \valid(c->rows + (0 .. 4 * n - 1)) && \valid(c->sums + (0 .. n - 1)); */
void moves_one_member(struct cache *c, int n) {
  for (int k = 0; k < n; k++) {
    c->row = c->rows + 4 * k;
    c->sums[k] = c->row[3];
  }
  c->row[4] = 0; // violated: bounds
}

struct pool { float *slots[2]; int next; };

/*@ requires \valid(pool) && pool->next == 0 && \valid(pool->slots[1]); */
void moves_another_member_later(struct pool *pool, unsigned n) {
  for (unsigned k = 0; k < n; k++) {
    pool->slots[pool->next != 0] = NULL;
    if (k == 100000000) pool->next = 1;
  }
  *pool->slots[1] = 0; // unknown: bounds
}

struct heads { float *query, *key; int count; };

/*@ requires \valid_read(h) && 0 < h->count <= 99;
    requires \valid(h->query + (0 .. h->count - 1)) && \valid(h->key + (0 .. h->count - 1)); */
void chooses_a_buffer_each_time(const struct heads *h) {
  for (int k = 0; k < h->count; k++)
    for (int which = 0; which < 2; which++) (which ? h->key : h->query)[k] *= 2;
}
