// Fault: `3 * n + k` becomes `4 * n + k`
#include <math.h>

static float sigmoid(float v) { return 1.0f / (1.0f + expf(-v)); }

/*@ requires 0 < n <= 1024 && \valid_read(gates + (0 .. 4 * n - 1)) && \valid(c + (0 .. n - 1)) && \valid(h + (0 .. n - 1));
    requires \separated(gates + (0 .. 4 * n - 1), c + (0 .. n - 1), h + (0 .. n - 1));
    requires \forall integer k; 0 <= k < 4 * n ==> \is_finite(gates[k]);
    requires \forall integer k; 0 <= k < n ==> -100.0 <= c[k] <= 100.0;
    assigns c[0 .. n - 1], h[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(c[k]) && -1.01 <= h[k] <= 1.01; */
void lstm_step(const float *gates, float *c, float *h, int n) {
  for (int k = 0; k < n; k++) {
    c[k] = sigmoid(gates[n + k]) * c[k] + sigmoid(gates[k]) * tanhf(gates[2 * n + k]);
    h[k] = sigmoid(gates[3 * n + k]) * tanhf(c[k]);
  }
}
