// Fault: `MIN(taps, n - start)` becomes `MIN(taps, n)`
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/*@ requires 0 < taps <= 64 && 0 <= pad < taps && 0 < n <= 65536;
    requires \valid_read(x + (0 .. n - 1)) && \valid_read(w + (0 .. taps - 1)) && \valid(y + (0 .. n - 1));
    requires \separated(y + (0 .. n - 1), x + (0 .. n - 1), w + (0 .. taps - 1));
    requires \forall integer k; 0 <= k < n ==> -1e3 <= x[k] <= 1e3;
    requires \forall integer k; 0 <= k < taps ==> -1.0 <= w[k] <= 1.0;
    assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(y[k]); */
void same_conv(const float *x, const float *w, float *y, int n, int taps, int pad) {
  for (int i = 0; i < n; i++) {
    const int start = i - pad, first = MAX(0, -start), last = MIN(taps, n - start);
    float sum = 0;
    for (int k = first; k < last; k++) sum += x[start + k] * w[k];
    y[i] = sum;
  }
}
