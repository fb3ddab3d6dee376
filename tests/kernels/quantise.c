// Fault: `255.0f` becomes `256.0f`
#include <math.h>
#include <stdint.h>

/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    requires 1e-6 <= scale <= 1e3 && 0 <= zero <= 255;
    assigns y[0 .. n - 1]; */
void quantise(const float *x, uint8_t *y, int n, float scale, int zero) {
  for (int k = 0; k < n; k++) y[k] = (uint8_t)fminf(fmaxf(roundf(x[k] / scale) + (float)zero, 0.0f), 255.0f);
}
