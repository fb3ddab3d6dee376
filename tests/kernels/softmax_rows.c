// Fault: `in[j] - top` becomes `in[j]`
#include <math.h>

/*@ requires 0 < rows <= 4096 && 0 < n <= 4096;
    requires \valid_read(x + (0 .. rows * n - 1)) && \valid(y + (0 .. rows * n - 1));
    requires \separated(x + (0 .. rows * n - 1), y + (0 .. rows * n - 1));
    requires \forall integer k; 0 <= k < rows * n ==> -1e4 <= x[k] <= 1e4;
    assigns y[0 .. rows * n - 1];
    ensures \forall integer k; 0 <= k < rows * n ==> \is_finite(y[k]) && 0.0 <= y[k] <= 1.0; */
void softmax_rows(const float *x, float *y, int rows, int n) {
  for (int i = 0; i < rows; i++) {
    const float *in = x + i * n;
    float *out = y + i * n;
    float top = -INFINITY, sum = 0.0f;
    for (int j = 0; j < n; j++) top = fmaxf(top, in[j]);
    for (int j = 0; j < n; j++) {
      out[j] = expf(in[j] - top);
      sum += out[j];
    }
    for (int j = 0; j < n; j++) out[j] /= sum;
  }
}
