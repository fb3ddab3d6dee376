// Fault: `y[count++]` becomes `y[++count]`
/*@ requires 0 <= n && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    assigns y[0 .. n - 1];
    ensures 0 <= \result <= n;
    ensures \forall integer k; 0 <= k < \result ==> 0 <= y[k] < n && x[y[k]] != 0; */
int nonzero(const float *x, int *y, int n) {
  int count = 0;
  for (int k = 0; k < n; k++)
    if (x[k] != 0) y[count++] = k;
  return count;
}
