/* Allocation, initialisation, aliasing and frames. */
#include <stdlib.h>
#include <string.h>

/*@ requires 0 < n <= 1000 && \valid(x + (0 .. n - 1)); */
int reverse(float *x, int n) {
  float *copy = malloc(n * sizeof *copy);
  if (!copy) goto fail;
  memcpy(copy, x, n * sizeof *copy);
  for (int k = 0; k < n; k++) x[k] = copy[n - 1 - k];
  free(copy);
  return 0;
fail:
  return -1;
}

void unchecked(void) {
  int *p = malloc(sizeof *p);
  *p = 1; // violated: bounds
  free(p);
}

int after_free(void) {
  int *p = calloc(4, sizeof *p);
  if (!p) return 0;
  free(p);
  return p[1]; // violated: bounds
}

void twice(void) {
  int *p = malloc(4);
  free(p);
  free(p); // violated: bounds
}

int dangling(void) {
  int *p;
  {
    int x = 1;
    p = &x;
  }
  return *p; // violated: bounds
}

/*@ requires 0 < n <= 100; */
float scratch(int n) {
  float buffer[100][3], sum = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 3; j++) buffer[i][j] = (float)j;
  for (int k = 0; k < 3 * n; k++) sum += ((float *)buffer)[k];
  return sum;
}

/*@ requires 1 < n <= 100; */
float half_set(int n) {
  float buffer[100];
  for (int i = 0; i < n; i += 2) buffer[i] = 0;
  return buffer[n - 1]; // violated: uninit
}

int maybe_set(int a) {
  int b;
  if (a > 0) b = 1;
  return b; // violated: uninit
}

/*@ requires 0 < n <= 100 && \valid(x + (0 .. n)); */
void slide(float *x, int n) {
  memmove(x, x + 1, n * sizeof *x);
  memcpy(x, x + 1, n * sizeof *x); // violated: alias
}

static void add(float *restrict y, const float *restrict x, int n) {
  for (int k = 0; k < n; k++) y[k] += x[k];
}

void restricted(void) {
  float a[4] = {0}, b[4] = {1};
  add(a, b, 4);
  add(a + 1, a, 3); // violated: alias
}

/*@ requires \valid(a) && \valid(b); assigns *a, *b; ensures *a == \old(*b) && *b == \old(*a); */
void swap(int *a, int *b) {
  int t = *a;
  *a = *b;
  *b = t;
}

/*@ requires \valid(a) && \valid(b);
    ensures *a == 1; // violated: assert
*/
void may_alias(int *a, int *b) { *a = 1, *b = 2; }

/*@ requires n > 0 && \valid(x + (0 .. n)); assigns x[0 .. n - 1]; */
void outside_frame(float *x, int n) {
  x[n] = 0; // violated: assert
}

struct layer {
  int inputs, outputs;
  const float *weights;
};

/*@ requires \valid_read(l) && 0 < l->inputs <= 1000 && 0 < l->outputs <= 1000;
    requires \valid_read(l->weights + (0 .. l->inputs * l->outputs - 1));
    requires \valid_read(x + (0 .. l->inputs - 1)) && \valid(y + (0 .. l->outputs - 1));
    assigns y[0 .. l->outputs - 1]; */
void dense(const struct layer *l, const float *x, float *y) {
  memset(y, 0, l->outputs * sizeof *y);
  for (int o = 0; o < l->outputs; o++)
    for (int i = 0; i < l->inputs; i++) y[o] += l->weights[o * l->inputs + i] * x[i];
}

/*@ requires 0 <= steps && \valid_read(weights + (0 .. 63)); */
float ping_pong(const float *weights, int steps) {
  float first[8] = {0}, second[8] = {0}, *from = first, *to = second;
  struct layer l = {8, 8, weights};
  for (int k = 0; k < steps; k++) {
    dense(&l, from, to);
    float *held = from;
    from = to, to = held;
  }
  return from[0];
}

/*@ requires 0 <= n <= 1000; */
void in_a_loop(int n) {
  for (int k = 1; k <= n; k++) {
    float *row = malloc(k * sizeof *row);
    if (!row) return;
    row[k - 1] = 0;
    free(row);
  }
}

int punned(float x[1]) {
  void *p = x;
  return *(int *)p;
}

void nowhere(void) {
  undeclared(); // unknown: unsupported
}

void forgets_one_test_before_long_work(void) {
  int *a = malloc(4), *b = malloc(4), *c = malloc(4);
  if (a && c) {
    for (int k = 0; k < 5000; k++) *a = *c = k;
    *b = 1; // violated: bounds
  }
  free(a), free(b), free(c);
}
