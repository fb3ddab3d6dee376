// Fault: `k = 1` becomes `k = 2`
/*@ requires 0 < n && \valid_read(x + (0 .. n - 1));
    assigns \nothing;
    ensures 0 <= \result < n;
    ensures \forall integer k; 0 <= k < n ==> x[k] <= x[\result];
    ensures \forall integer k; 0 <= k < \result ==> x[k] < x[\result]; */
int argmax(const float *x, int n) {
  int best = 0;
  float top = x[0];
  for (int k = 1; k < n; k++)
    if (x[k] > top) {
      top = x[k];
      best = k;
    }
  return best;
}
