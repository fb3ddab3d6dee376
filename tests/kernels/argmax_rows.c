// Fault: `best = j;` becomes `best = j + 1;`
#include <stdint.h>

/*@ requires 0 < rows <= 4096 && 0 < n <= 4096 && \valid_read(x + (0 .. rows * n - 1)) && \valid(y + (0 .. rows - 1));
    assigns y[0 .. rows - 1];
    ensures \forall integer i; 0 <= i < rows ==> 0 <= y[i] < n;
    ensures \forall integer i, j; 0 <= i < rows && 0 <= j < n ==> x[i * n + j] <= x[i * n + y[i]]; */
void argmax_rows(const float *x, int64_t *y, int rows, int n) {
  for (int i = 0; i < rows; i++) {
    int best = 0;
    for (int j = 1; j < n; j++)
      if (x[i * n + j] > x[i * n + best]) best = j;
    y[i] = best;
  }
}
