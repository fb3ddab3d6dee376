// Fault: `k * dilation] *` becomes `k] *`
/*@ requires 0 < taps <= 64 && 0 < stride <= 8 && 0 < dilation <= 8 && (taps - 1) * dilation < n <= 65536;
    requires m == (n - (taps - 1) * dilation - 1) / stride + 1;
    requires \valid_read(x + (0 .. n - 1)) && \valid_read(w + (0 .. taps - 1)) && \valid(y + (0 .. m - 1));
    requires \separated(y + (0 .. m - 1), x + (0 .. n - 1), w + (0 .. taps - 1));
    assigns y[0 .. m - 1];
    ensures \forall integer i; 0 <= i < m ==>
      y[i] == bias + \sum(0, taps - 1, \lambda integer t; x[i * stride + t * dilation] * w[t]); */
void conv1d(const float *x, const float *w, float bias, float *y, int n, int m, int taps, int stride, int dilation) {
  for (int i = 0; i < m; i++) {
    y[i] = bias;
    for (int k = 0; k < taps; k++) y[i] += x[i * stride + k * dilation] * w[k];
  }
}
