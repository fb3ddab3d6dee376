// Fault: `(int64_t)sum * multiplier` becomes `sum * multiplier`
#include <stdint.h>

static int8_t requantise(int32_t sum, int32_t multiplier, int shift, int32_t zero) {
  int64_t scaled = ((int64_t)sum * multiplier + ((int64_t)1 << (shift - 1))) >> shift;
  scaled += zero;
  return (int8_t)(scaled < -128 ? -128 : scaled > 127 ? 127 : scaled);
}

/*@ requires 0 < m <= 4096 && 0 < n <= 4096 && 0 < multiplier && 1 <= shift <= 62;
    requires -128 <= x_zero <= 127 && -128 <= y_zero <= 127;
    requires \valid_read(x + (0 .. n - 1)) && \valid_read(w + (0 .. m * n - 1)) && \valid_read(bias + (0 .. m - 1));
    requires \valid(y + (0 .. m - 1)) && \separated(y + (0 .. m - 1), bias + (0 .. m - 1));
    requires \forall integer i; 0 <= i < m ==> -1000000 <= bias[i] <= 1000000;
    assigns y[0 .. m - 1]; */
void dense(const int8_t *x, const int8_t *w, const int32_t *bias, int8_t *y, int m, int n, int32_t x_zero,
           int32_t y_zero, int32_t multiplier, int shift) {
  for (int i = 0; i < m; i++) {
    int32_t sum = bias[i];
    for (int k = 0; k < n; k++) sum += (x[k] - x_zero) * w[i * n + k];
    y[i] = requantise(sum, multiplier, shift, y_zero);
  }
}
