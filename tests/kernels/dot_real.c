// Fault: `<= 20.0 * n` becomes `<= 19.0 * n`
/*@ requires 0 < n <= 4096 && \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -10.0 <= a[k] <= 10.0 && -2.0 <= b[k] <= 2.0;
    assigns \nothing;
    ensures -20.0 * n <= \result <= 20.0 * n; */
float dot(const float *a, const float *b, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[k] * b[k];
  return sum;
}
