// Fault: `low < high` becomes `low + 1 < high`
/*@ requires 0 < n && \valid(x + (0 .. n - 1));
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> x[k] == \old(x[n - 1 - k]); */
void reverse(float *x, int n) {
  for (int low = 0, high = n - 1; low < high; low++, high--) {
    float kept = x[low];
    x[low] = x[high];
    x[high] = kept;
  }
}
