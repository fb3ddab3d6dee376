// Fault: `expf(x[k] - top)` becomes `expf(x[k])`
#include <float.h>
#include <math.h>

/*@ requires 0 < n <= 65536 && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    requires \separated(x + (0 .. n - 1), y + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -1e6 <= x[k] <= 1e6;
    assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(y[k]); */
void log_softmax(const float *x, float *y, int n) {
  float top = -FLT_MAX, sum = 0.0f;
  for (int k = 0; k < n; k++)
    if (top < x[k]) top = x[k];
  for (int k = 0; k < n; k++) sum += expf(x[k] - top);
  for (int k = 0; k < n; k++) y[k] = x[k] - top - logf(sum);
}
