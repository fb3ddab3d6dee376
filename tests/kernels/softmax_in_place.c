// Fault: `x[k] > top` becomes `x[k] < top`
#include <math.h>

/*@ requires 0 < n <= 65536 && \valid(x + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -1e6 <= x[k] <= 1e6;
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]) && x[k] >= 0.0; */
void softmax(float *x, int n) {
  float top = x[0];
  for (int k = 1; k < n; k++) top = x[k] > top ? x[k] : top;
  float sum = 0.0f;
  for (int k = 0; k < n; k++) {
    float e = expf(x[k] - top);
    x[k] = e;
    sum += e;
  }
  float inverse = 1.0f / sum;
  for (int k = 0; k < n; k++) x[k] *= inverse;
}
