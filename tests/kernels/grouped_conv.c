// Fault: `m / (outputs / groups)` becomes `m / groups`
#include <stddef.h>

/*@ requires 0 < groups <= 64 && 0 < inputs <= 512 && 0 < outputs <= 512 && inputs % groups == 0 && outputs % groups == 0;
    requires 0 < taps <= n <= 4096;
    requires \valid_read(x + (0 .. inputs * n - 1)) && \valid_read(w + (0 .. outputs * (inputs / groups) * taps - 1));
    requires \valid(y + (0 .. outputs * (n - taps + 1) - 1));
    assigns y[0 .. outputs * (n - taps + 1) - 1]; */
void grouped_conv(const float *x, const float *w, float *y, size_t inputs, size_t outputs, size_t groups, size_t n,
                  size_t taps) {
  const size_t each = inputs / groups, length = n - taps + 1;
  for (size_t m = 0; m < outputs; m++) {
    const size_t group = m / (outputs / groups);
    for (size_t i = 0; i < length; i++) {
      float sum = 0;
      for (size_t c = 0; c < each; c++)
        for (size_t t = 0; t < taps; t++) sum += x[(group * each + c) * n + i + t] * w[(m * each + c) * taps + t];
      y[m * length + i] = sum;
    }
  }
}
