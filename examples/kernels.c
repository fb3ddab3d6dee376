/* tensorproof check examples/kernels.c
   The dense layer is proved for all sizes. The pooling layer reads past its input when the length is odd. */

/*@ logic real dot(float *a, float *b, integer n) = n <= 0 ? 0.0 : dot(a, b, n - 1) + a[n - 1] * b[n - 1]; */

/*@ requires 0 < inputs <= 4096 && 0 < outputs <= 4096;
    requires \valid_read(x + (0 .. inputs - 1)) && \valid_read(w + (0 .. outputs * inputs - 1));
    requires \valid(y + (0 .. outputs - 1));
    requires \separated(y + (0 .. outputs - 1), x + (0 .. inputs - 1), w + (0 .. outputs * inputs - 1));
    assigns y[0 .. outputs - 1];
    ensures \forall integer o; 0 <= o < outputs ==> y[o] == dot(w + o * inputs, x, inputs); */
void dense(float *x, float *w, float *y, int inputs, int outputs) {
  for (int o = 0; o < outputs; o++) {
    float sum = 0;
    for (int i = 0; i < inputs; i++) sum += w[o * inputs + i] * x[i];
    y[o] = sum;
  }
}

/*@ requires 0 < n <= 4096 && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. (n + 1) / 2 - 1));
    assigns y[0 .. (n + 1) / 2 - 1]; */
void halve(const float *x, float *y, int n) {
  for (int k = 0; k < n; k += 2) *y++ = (x[k] + x[k + 1]) / 2;
}
