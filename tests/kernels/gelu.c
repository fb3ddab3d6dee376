// Fault: `-1e6 <= x[k] <= 1e6` becomes `-1e6 <= x[k]`
#include <math.h>

static inline float gelu(float v) { return 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + 0.044715f * v * v * v))); }

/*@ requires 0 <= n && \valid(x + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -1e6 <= x[k] <= 1e6;
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]) && x[k] <= 2e6; */
void gelu_all(float *x, int n) {
  for (float *p = x, *end = x + n; p != end; ++p) *p = gelu(*p);
}
