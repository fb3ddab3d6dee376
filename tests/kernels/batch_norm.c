// Fault: `k % channels` becomes `k / channels`
#include <math.h>

/*@ requires 0 < channels <= 4096 && 0 < pixels <= 65536;
    requires \valid_read(x + (0 .. pixels * channels - 1)) && \valid(y + (0 .. pixels * channels - 1));
    requires \valid_read(mean + (0 .. channels - 1)) && \valid_read(variance + (0 .. channels - 1));
    requires \forall integer k; 0 <= k < pixels * channels ==> \abs(x[k]) <= 100.0;
    requires \forall integer c; 0 <= c < channels ==> \abs(mean[c]) <= 100.0 && 0.0 <= variance[c] <= 1e4;
    assigns y[0 .. pixels * channels - 1];
    ensures \forall integer k; 0 <= k < pixels * channels ==> \is_finite(y[k]); */
void batch_norm(const float *x, const float *mean, const float *variance, float *restrict y, int pixels, int channels) {
  for (int k = 0; k < pixels * channels; k++) {
    int c = k % channels;
    y[k] = (x[k] - mean[c]) / sqrtf(variance[c] + 1e-5f);
  }
}
