// Fault: `k < plane; k++` becomes `k <= plane; k++`
/*@ requires 0 < channels <= 4096 && 0 < plane <= 65536;
    requires \valid_read(x + (0 .. plane * channels - 1)) && \valid(y + (0 .. channels - 1));
    requires \separated(x + (0 .. plane * channels - 1), y + (0 .. channels - 1));
    requires \forall integer k; 0 <= k < plane * channels ==> 0.0 <= x[k] <= 6.0;
    assigns y[0 .. channels - 1];
    ensures \forall integer c; 0 <= c < channels ==> 0.0 <= y[c] <= 6.0; */
void global_average(const float *x, float *y, int channels, int plane) {
  for (int c = 0; c < channels; c++) y[c] = 0;
  for (int k = 0; k < plane; k++)
    for (int c = 0; c < channels; c++) y[c] += x[k * channels + c];
  for (int c = channels; c-- > 0;) y[c] /= plane;
}
