// Fault: `j <= i` becomes `j <= i + 1`
/*@ requires 0 < n <= 4096 && \valid_read(a + (0 .. n * (n + 1) / 2 - 1));
    requires \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    assigns y[0 .. n - 1]; */
void packed_product(const float *a, const float *x, float *y, int n) {
  int at = 0;
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int j = 0; j <= i; j++) sum += a[at++] * x[j];
    y[i] = sum;
  }
}
