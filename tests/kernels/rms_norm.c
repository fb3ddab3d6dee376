// Fault: `1e-6 <= epsilon` becomes `0.0 <= epsilon`
#include <math.h>
#include <stddef.h>

/*@ requires 0 < n <= 8192 && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1)) && 1e-6 <= epsilon <= 1.0;
    requires \forall integer k; 0 <= k < n ==> -1e4 <= x[k] <= 1e4;
    assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(y[k]); */
void rms_norm(const float *restrict x, float *restrict y, size_t n, float epsilon) {
  double squares = 0.0;
  for (size_t k = 0; k < n; ++k) squares += (double)x[k] * x[k];
  const float scale = (float)(1.0 / sqrt(squares / n + epsilon));
  for (size_t k = 0; k < n; ++k) y[k] = scale * x[k];
}
