// Fault: `tanhf(sum)` becomes `sum`
#include <math.h>

/*@ requires 0 <= steps <= 10000 && \valid_read(x + (0 .. steps - 1)) && -4.0 <= w <= 4.0 && -1.0 <= h <= 1.0;
    requires \forall integer t; 0 <= t < steps ==> -10.0 <= x[t] <= 10.0;
    assigns \nothing;
    ensures \is_finite(\result) && -1.001 <= \result <= 1.001; */
float recurrence(const float *x, float w, float h, int steps) {
  for (int t = 0; t < steps; t++) {
    float sum = w * h + x[t];
    h = tanhf(sum);
  }
  return h;
}
