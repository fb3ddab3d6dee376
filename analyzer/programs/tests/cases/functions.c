/* Postconditions that say what a kernel computes. */
/*@
  logic real total(float *x, integer n) = n <= 0 ? 0.0 : total(x, n - 1) + x[n - 1];
  logic real dot(float *a, float *b, integer k, integer n, integer i, integer j, integer m) =
    m <= 0 ? 0.0 : dot(a, b, k, n, i, j, m - 1) + a[i * k + m - 1] * b[(m - 1) * n + j];
  logic integer positives(int *x, integer n) = n == 0 ? 0 : positives(x, n - 1) + (x[n - 1] > 0 ? 1 : 0);
  predicate apart(float *a, integer n, float *b, integer m) = \separated(a + (0 .. n - 1), b + (0 .. m - 1));
*/

/*@ requires n > 0 && \valid_read(x + (0 .. n - 1)); assigns \nothing; ensures \result == total(x, n) / n; */
float mean(float *x, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += x[k];
  return sum / n;
}

/*@ requires n > 0 && \valid_read(x + (0 .. n - 1));
    ensures \result == total(x, n); // violated: assert
*/
float all_but_last(float *x, int n) {
  float sum = 0;
  for (int k = 0; k < n - 1; k++) sum += x[k];
  return sum;
}

/*@ requires n >= 0 && \valid_read(x + (0 .. n - 1)); ensures \result == positives(x, n) && 0 <= \result <= n; */
int count(int *x, int n) {
  int found = 0;
  for (int k = 0; k < n; k++)
    if (x[k] > 0) found++;
  return found;
}

/*@ requires 0 < m <= 1000 && 0 < n <= 1000 && 0 < k <= 1000;
    requires \valid_read(a + (0 .. m * k - 1)) && \valid_read(b + (0 .. k * n - 1)) && \valid(c + (0 .. m * n - 1));
    requires apart(c, m * n, a, m * k) && apart(c, m * n, b, k * n);
    assigns c[0 .. m * n - 1];
    ensures \forall integer i, j; 0 <= i < m && 0 <= j < n ==> c[i * n + j] == dot(a, b, k, n, i, j, k); */
void in_memory(float *a, float *b, float *c, int m, int n, int k) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      c[i * n + j] = 0;
      for (int p = 0; p < k; p++) c[i * n + j] += a[i * k + p] * b[p * n + j];
    }
}

/*@ requires 0 < m <= 1000 && 0 < n <= 1000 && 0 < k <= 1000;
    requires \valid_read(a + (0 .. m * k - 1)) && \valid_read(b + (0 .. k * n - 1)) && \valid(c + (0 .. m * n - 1));
    requires apart(c, m * n, a, m * k) && apart(c, m * n, b, k * n);
    ensures \forall integer i, j; 0 <= i < m && 0 <= j < n ==> c[i * n + j] == \old(c[i * n + j]) + dot(a, b, k, n, i, j, k); */
void row_by_row(float *a, float *b, float *c, int m, int n, int k) {
  for (int i = 0; i < m; i++)
    for (int p = 0; p < k; p++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * k + p] * b[p * n + j];
}

/*@ requires n > 0 && \valid_read(x + (0 .. n - 1));
    ensures 0 <= \result < n && \forall integer k; 0 <= k < n ==> x[k] <= x[\result]; */
int arg_max(const float *x, int n) {
  int best = 0;
  for (int k = 1; k < n; k++)
    if (x[k] > x[best]) best = k;
  return best;
}

/*@ requires n > 0 && \valid_read(x + (0 .. n - 1));
    ensures \forall integer k; 0 <= k < n ==> x[k] <= \result;
    ensures \exists integer k; 0 <= k < n && x[k] == \result; */
float largest(const float *x, int n) {
  float top = x[0];
  for (int k = 1; k < n; k++) top = x[k] > top ? x[k] : top;
  return top;
}

/*@ requires n >= 0 && \valid(x + (0 .. n - 1));
    assigns x[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> x[k] == \max(\old(x[k]), 0.0); */
void relu_in_place(float *x, int n) {
  for (int k = 0; k < n; k++)
    if (x[k] < 0) x[k] = 0;
}

/*@ requires 0 <= n <= 1000 && 0 <= m <= 1000;
    requires \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. m - 1)) && \valid(y + (0 .. n + m - 1));
    requires apart(y, n + m, a, n) && apart(y, n + m, b, m);
    ensures \forall integer k; 0 <= k < n ==> y[k] == a[k];
    ensures \forall integer k; 0 <= k < m ==> y[n + k] == b[k]; */
void concatenate(float *a, float *b, float *y, int n, int m) {
  for (int k = 0; k < n; k++) *y++ = a[k];
  for (int k = 0; k < m; k++) *y++ = b[k];
}

/*@ requires n > 0 && \valid(x + (0 .. n - 1)) && \valid(y + (0 .. n - 1));
    ensures \forall integer k; 0 <= k < n ==> y[k] == \old(x[k]); // violated: assert
*/
void overlapping_copy(float *x, float *y, int n) {
  for (int k = 0; k < n; k++) y[k] = x[k];
}

/*@ requires n >= 0 && \valid_read(x + (0 .. n - 1));
    ensures \result == -1 ==> \forall integer k; 0 <= k < n ==> x[k] != key;
    ensures \result != -1 ==> x[\result] == key; */
int find(const int *x, int n, int key) {
  for (int k = 0; k < n; k++)
    if (x[k] == key) return k;
  return -1;
}

/*@ requires 0 <= n <= 1000 && \valid(x + (0 .. n - 1));
    ensures \forall integer k; 0 <= k < n ==> x[k] == k; */
void annotated(int *x, int n) {
  /*@ loop invariant 0 <= i <= n && \forall integer k; 0 <= k < i ==> x[k] == k;
      loop assigns i, x[0 .. n - 1];
      loop variant n - i; */
  for (int i = 0; i < n; i++) x[i] = i;
}

/*@ requires 0 <= n <= 1000; */
void wrongly_annotated(int n) {
  //@ loop invariant i < 2; // violated: assert
  for (int i = 0; i < n; i++) {}
}

/*@ requires 0 < rows <= 100 && 0 < n <= 100;
    requires \valid_read(x + (0 .. rows * n - 1)) && \valid(y + (0 .. rows - 1)) && apart(x, rows * n, y, rows);
    ensures \forall integer i; 0 <= i < rows ==> y[i] == total(x + i * n, n) / n; */
void row_means(float *x, float *y, int rows, int n) {
  for (int i = 0; i < rows; i++) y[i] = mean(x + i * n, n);
}

/*@ requires n > 1 && n < 1; */
void impossible(int n) {} // unknown: assert
