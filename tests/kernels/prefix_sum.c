// Fault: `y[k - 1] + x[k]` becomes `x[k - 1] + x[k]`
/*@ requires 0 < n && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    requires \separated(x + (0 .. n - 1), y + (0 .. n - 1));
    assigns y[0 .. n - 1];
    ensures \forall integer i; 0 <= i < n ==> y[i] == \sum(0, i, \lambda integer j; x[j]); */
void prefix_sum(const float *x, float *y, int n) {
  y[0] = x[0];
  for (int k = 1; k < n; k++) y[k] = y[k - 1] + x[k];
}
