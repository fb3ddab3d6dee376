// Fault: `c * plane + k]; }` becomes `k * channels + c]; }`
/*@ requires 0 < batch <= 16 && 0 < channels <= 512 && 0 < plane <= 65536;
    requires \valid_read(x + (0 .. batch * channels * plane - 1)) && \valid(y + (0 .. batch * channels * plane - 1));
    requires \separated(x + (0 .. batch * channels * plane - 1), y + (0 .. batch * channels * plane - 1));
    assigns y[0 .. batch * channels * plane - 1];
    ensures \forall integer b, c, k; 0 <= b < batch && 0 <= c < channels && 0 <= k < plane ==>
      y[(b * plane + k) * channels + c] == x[(b * channels + c) * plane + k]; */
void channels_last(const float *x, float *y, int batch, int channels, int plane) {
  for (int b = 0; b < batch; b++, x += channels * plane)
    for (int k = 0; k < plane; k++)
      for (int c = 0; c < channels; c++) { *y++ = x[c * plane + k]; }
}
