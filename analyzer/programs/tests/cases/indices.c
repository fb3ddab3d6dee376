/* Flat indices, strides and walking pointers. */
#include <stddef.h>
#include <stdint.h>

/*@ requires 0 < rows <= 4096 && 0 < columns <= 4096;
    requires \valid_read(x + (0 .. rows * columns - 1)) && \valid(y + (0 .. rows * columns - 1));
    requires \separated(x + (0 .. rows * columns - 1), y + (0 .. rows * columns - 1));
    assigns y[0 .. rows * columns - 1];
    ensures \forall integer i, j; 0 <= i < rows && 0 <= j < columns ==> y[j * rows + i] == x[i * columns + j]; */
void transpose(const float *x, float *y, int rows, int columns) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++) y[j * rows + i] = x[i * columns + j];
}

/*@ requires 0 < rows <= 4096 && 0 < columns <= 4096 && \valid(y + (0 .. rows * columns - 1)); */
void wrong_stride(float *y, int rows, int columns) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++) y[i * rows + j] = 0; // violated: bounds
}

/*@ requires \valid_read(a + (0 .. m * k - 1)) && \valid_read(b + (0 .. k * n - 1)) && \valid(c + (0 .. m * n - 1)); */
void unsigned_gemm(size_t m, size_t n, size_t k, const float *a, const float *b, float *c) {
  for (size_t i = 0; i < m; i++)
    for (size_t p = 0; p < k; p++)
      for (size_t j = 0; j < n; j++) c[i * n + j] += a[i * k + p] * b[p * n + j];
}

/*@ requires 0 <= n <= 100000 && \valid(x + (0 .. n - 1)); */
void unrolled(float *x, int n) {
  int i = 0;
  for (; i + 4 <= n; i += 4) x[i] = x[i + 1] + x[i + 2] + x[i + 3];
  for (; i < n; i++) x[i] = 0;
}

/*@ requires 0 < n <= 1000 && \valid(x + (0 .. n * n - 1)); */
void tiled(float *x, int n) {
  for (int ii = 0; ii < n; ii += 16)
    for (int jj = 0; jj < n; jj += 16)
      for (int i = ii; i < n && i < ii + 16; i++)
        for (int j = jj; j < (jj + 16 < n ? jj + 16 : n); j++) x[i * n + j] = 0;
}

/*@ requires \valid(x + (0 .. n - 1)); */
void backward(float *x, size_t n) {
  for (size_t i = n; i-- > 0;) x[i] = 0;
  for (float *p = x, *end = x + n; p != end; ++p) *p = 1;
}

/*@ requires n > 0 && \valid(x + (0 .. n - 1)); */
void never_negative(float *x, size_t n) {
  for (size_t i = n - 1; i >= 0; i--) x[i] = 0; // violated: bounds
}

/*@ requires 0 < h <= 1000 && 0 < w <= 1000;
    requires \valid_read(x + (0 .. h * w - 1)) && \valid(y + (0 .. 4 * h * w - 1)); */
void upsample(const float *x, float *y, int h, int w) {
  for (int i = 0; i < 2 * h; i++)
    for (int j = 0; j < 2 * w; j++) y[i * 2 * w + j] = x[i / 2 * w + j / 2];
}

/*@ requires 0 < rows <= 1000 && 0 < columns <= 1000;
    requires \valid(x + (0 .. rows * columns - 1)) && \valid_read(a + (0 .. rows - 1)) && \valid_read(b + (0 .. columns - 1)); */
void broadcast(float *x, const float *a, const float *b, int rows, int columns) {
  for (int i = 0; i < rows * columns; i++) x[i] = a[i / columns] + b[i % columns];
}

/*@ requires 0 <= n <= 1000 && 0 < size <= 1000 && 0 < width <= 1000;
    requires \valid_read(ids + (0 .. n - 1)) && \valid_read(table + (0 .. size * width - 1)) && \valid(y + (0 .. n * width - 1));
    requires \forall integer k; 0 <= k < n ==> 0 <= ids[k] < size; */
void embed(const int64_t *ids, const float *table, float *y, int n, int size, int width) {
  for (int k = 0; k < n; k++)
    for (int j = 0; j < width; j++) y[k * width + j] = table[ids[k] * width + j];
}

/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    ensures 0 <= \result <= n; */
int compact(const float *x, float *y, int n) {
  int kept = 0;
  for (int k = 0; k < n; k++)
    if (x[k] != 0) y[kept++] = x[k];
  return kept;
}

/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)); ensures -1 <= \result < n; */
int bisect(const int *x, int n, int key) {
  int low = 0, high = n - 1;
  while (low <= high) {
    int middle = low + (high - low) / 2;
    if (x[middle] == key) return middle;
    if (x[middle] < key) low = middle + 1;
    else high = middle - 1;
  }
  return -1;
}

/*@ requires 0 <= n && \valid(x + (0 .. n - 1)); */
void insertion_sort(float *x, int n) {
  for (int i = 1; i < n; i++) {
    float value = x[i];
    int j = i - 1;
    while (j >= 0 && x[j] > value) x[j + 1] = x[j], j--;
    x[j + 1] = value;
  }
}

void variable_length(int n, int m, const float x[n][m], float y[m]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) y[j] += x[i][j];
}

float inner_dimension(const float x[4][4]) {
  return x[0][4]; // violated: bounds
}

static int read_and_advance(const int **from) { return *(*from)++; }

/*@ requires 0 <= n <= 99 && \valid_read(x + (0 .. n - 1)); */
int a_pointer_that_a_helper_moves(const int *x, int n) {
  for (int k = 0; k < n; k++) read_and_advance(&x);
  if (n > 1) return x[-1];
  return *x; // violated: bounds
}

/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)); */
void all_before_a_break(const int *x, int n) {
  int k = 0;
  while (k < n && x[k] != 5) k++;
  //@ assert \forall integer j; 0 <= j < k ==> x[j] != 5;
}

/*@ requires 1 <= w <= 64 && 1 <= depth <= 256 && 1 <= side <= 4 && depth % (side * side) == 0;
    requires \valid(y + (0 .. w * depth - 1)); */
void depth_to_space(float *y, int w, int depth, int side) {
  int planes = depth / (side * side);
  for (int k = 0; k < depth; k++)
    for (int x = 0; x < w; x++) {
      int cell = k / planes;
      y[((k % planes) * side + cell / side) * w * side + x * side + cell % side] = 0;
      y[((k % planes) * side + cell % side) * w * side + x * side + cell] = 0; // violated: bounds
    }
}

/*@ requires 0 < rows <= 999 && 0 < n <= 999 && \valid_read(x + (0 .. rows * n - 1)) && \valid(y + (0 .. rows - 1)); */
int records(const float *x, float *y, int rows, int n) {
  int count = 0;
  for (int i = 0; i < rows; i++) {
    float best = 0;
    for (int j = 0; j < n; j++)
      if (x[i * n + j] > best) best = x[i * n + j], count++;
    y[i] = best;
  }
  return count;
}
