// Fault: `y + i * (m + n) + m` becomes `y + i * (m + n) + n`
#include <string.h>

/*@ requires 0 < rows <= 4096 && 0 < m <= 4096 && 0 < n <= 4096;
    requires \valid_read(a + (0 .. rows * m - 1)) && \valid_read(b + (0 .. rows * n - 1));
    requires \valid(y + (0 .. rows * (m + n) - 1));
    requires \separated(y + (0 .. rows * (m + n) - 1), a + (0 .. rows * m - 1), b + (0 .. rows * n - 1));
    assigns y[0 .. rows * (m + n) - 1];
    ensures \forall integer i, j; 0 <= i < rows && 0 <= j < m ==> y[i * (m + n) + j] == a[i * m + j];
    ensures \forall integer i, j; 0 <= i < rows && 0 <= j < n ==> y[i * (m + n) + m + j] == b[i * n + j]; */
void concat(const float *a, const float *b, float *y, size_t rows, size_t m, size_t n) {
  for (size_t i = 0; i < rows; i++) {
    memcpy(y + i * (m + n), a + i * m, m * sizeof *a);
    memcpy(y + i * (m + n) + m, b + i * n, n * sizeof *b);
  }
}
