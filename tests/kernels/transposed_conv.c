// Fault: `(n - 1) * stride + taps; k++` becomes `n * stride + taps; k++`
#include <stdlib.h>

/*@ requires 0 < n <= 4096 && 0 < taps <= 16 && 0 < stride <= 8;
    requires \valid_read(x + (0 .. n - 1)) && \valid_read(w + (0 .. taps - 1));
    requires \valid(y + (0 .. (n - 1) * stride + taps - 1));
    assigns y[0 .. (n - 1) * stride + taps - 1]; */
int transposed_conv(const float *x, const float *w, float *y, int n, int taps, int stride) {
  float *sums = calloc((size_t)(n - 1) * stride + taps, sizeof *sums);
  if (sums == NULL) return -1;
  for (int i = 0; i < n; i++)
    for (int t = 0; t < taps; t++) sums[i * stride + t] += x[i] * w[t];
  for (int k = 0; k < (n - 1) * stride + taps; k++) y[k] = sums[k];
  free(sums);
  return 0;
}
