// Fault: `k + 4 <= n` becomes `k + 3 <= n`
#include <stddef.h>

/*@ requires n <= 1000000 && \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    requires \separated(y + (0 .. n - 1), a + (0 .. n - 1)) && \separated(y + (0 .. n - 1), b + (0 .. n - 1));
    assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> y[k] == a[k] + b[k]; */
void add(const float *a, const float *b, float *y, size_t n) {
  size_t k = 0;
  for (; k + 4 <= n; k += 4) {
    y[k] = a[k] + b[k];
    y[k + 1] = a[k + 1] + b[k + 1];
    y[k + 2] = a[k + 2] + b[k + 2];
    y[k + 3] = a[k + 3] + b[k + 3];
  }
  for (; k < n; k++) y[k] = a[k] + b[k];
}
