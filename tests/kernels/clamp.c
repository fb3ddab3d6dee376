// Fault: `else if (*x > high)` becomes `else if (*x > high + 1)`
/*@ requires low <= high < 1000 && 0 <= n && \valid(x + (0 .. n - 1));
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> low <= x[k] <= high;
    ensures \forall integer k; 0 <= k < n && low <= \old(x[k]) <= high ==> x[k] == \old(x[k]); */
void clamp(int *x, int n, int low, int high) {
  if (n == 0) return;
  do {
    if (*x < low) *x = low;
    else if (*x > high) *x = high;
    x++;
  } while (--n);
}
