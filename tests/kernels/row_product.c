// Fault: `c[i * n + j] = 0` becomes `c[i * n + j] = 1`
/*@ requires 0 < m <= 4096 && 0 < n <= 4096 && 0 < depth <= 4096;
    requires \valid_read(a + (0 .. m * depth - 1)) && \valid_read(b + (0 .. depth * n - 1));
    requires \valid(c + (0 .. m * n - 1));
    requires \separated(c + (0 .. m * n - 1), a + (0 .. m * depth - 1), b + (0 .. depth * n - 1));
    assigns c[0 .. m * n - 1];
    ensures \forall integer i, j; 0 <= i < m && 0 <= j < n ==>
      c[i * n + j] == \sum(0, depth - 1, \lambda integer k; a[i * depth + k] * b[k * n + j]); */
void row_product(const float *a, const float *b, float *c, int m, int n, int depth) {
  for (int i = 0; i < m; i++) {
    for (int j = 0; j < n; j++) c[i * n + j] = 0;
    for (int k = 0; k < depth; k++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * depth + k] * b[k * n + j];
  }
}
