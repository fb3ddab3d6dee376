// Fault: `-2.0 <= b[k] <= 2.0` becomes `\is_finite(b[k])`
/*@ requires 0 < n <= 4096 && \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -10.0 <= a[k] <= 10.0 && -2.0 <= b[k] <= 2.0;
    assigns \nothing;
    ensures \is_finite(\result) && -82000.0 <= \result <= 82000.0; */
float dot(const float *a, const float *b, int n) {
  float sum = 0;
  while (n-- > 0) sum += *a++ * *b++;
  return sum;
}
