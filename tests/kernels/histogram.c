// Fault: `bin > BINS - 1` becomes `bin > BINS`
#include <stdint.h>
#define BINS 256

/*@ requires 0 <= n <= 1000000 && \valid_read(x + (0 .. n - 1)) && \valid(counts + (0 .. BINS - 1));
    requires \forall integer k; 0 <= k < n ==> -8.0 <= x[k] <= 8.0;
    assigns counts[0 .. BINS - 1]; */
void histogram(const float *x, int32_t *counts, int n) {
  for (int k = 0; k < BINS; k++) counts[k] = 0;
  for (int k = 0; k < n; k++) {
    int bin = (int)((x[k] + 4.0f) * 32.0f);
    if (bin < 0) bin = 0;
    if (bin > BINS - 1) bin = BINS - 1;
    counts[bin]++;
  }
}
