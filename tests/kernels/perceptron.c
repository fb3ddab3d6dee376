// Fault: `hidden[HIDDEN]` becomes `hidden[HIDDEN - 1]`
enum { INPUTS = 784, HIDDEN = 32, CLASSES = 10 };

static void dense(const float *x, const float *w, float *y, int m, int n) {
  for (int i = 0; i < m; i++) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += w[i * n + k] * x[k];
    y[i] = sum > 0 ? sum : 0;
  }
}

/*@ predicate small(float *a, integer n) = \valid_read(a + (0 .. n - 1)) &&
      \forall integer k; 0 <= k < n ==> -1.0 <= a[k] <= 1.0; */

/*@ requires small(x, INPUTS) && small(first, HIDDEN * INPUTS) && small(second, CLASSES * HIDDEN);
    requires \valid(y + (0 .. CLASSES - 1)) && \separated(y + (0 .. CLASSES - 1), second + (0 .. CLASSES * HIDDEN - 1));
    assigns y[0 .. CLASSES - 1];
    ensures \forall integer k; 0 <= k < CLASSES ==> \is_finite(y[k]) && y[k] >= 0.0; */
void perceptron(float *x, float *first, float *second, float *y) {
  float hidden[HIDDEN];
  dense(x, first, hidden, HIDDEN, INPUTS);
  dense(hidden, second, y, CLASSES, HIDDEN);
}
