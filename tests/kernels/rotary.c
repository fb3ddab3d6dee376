// Fault: `k + 1 < n` becomes `k < n`
#include <math.h>

/*@ requires 0 < n <= 256 && 0 <= position <= 100000 && \valid(x + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -100.0 <= x[k] <= 100.0;
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]); */
void rotate(float *x, int n, int position) {
  for (int k = 0; k + 1 < n; k += 2) {
    float angle = position * powf(10000.0f, -(float)k / (float)n), a = x[k], b = x[k + 1];
    x[k] = a * cosf(angle) - b * sinf(angle);
    x[k + 1] = a * sinf(angle) + b * cosf(angle);
  }
}
