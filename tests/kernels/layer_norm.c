// Fault: ` + 1e-5f` becomes ``
#include <math.h>

/*@ requires 0 < rows <= 4096 && 0 < n <= 4096 && \valid(x + (0 .. rows * n - 1));
    requires \valid_read(gain + (0 .. n - 1)) && \valid_read(bias + (0 .. n - 1));
    requires \separated(x + (0 .. rows * n - 1), gain + (0 .. n - 1), bias + (0 .. n - 1));
    requires \forall integer k; 0 <= k < rows * n ==> -1e3 <= x[k] <= 1e3;
    requires \forall integer k; 0 <= k < n ==> -10.0 <= gain[k] <= 10.0 && -10.0 <= bias[k] <= 10.0;
    assigns x[0 .. rows * n - 1];
    ensures \forall integer k; 0 <= k < rows * n ==> \is_finite(x[k]); */
void layer_norm(float *x, const float *gain, const float *bias, int rows, int n) {
  for (int i = 0; i < rows; i++) {
    float mean = 0, variance = 0;
    for (int k = 0; k < n; k++) mean += x[i * n + k];
    mean /= (float)n;
    for (int k = 0; k < n; k++) variance += (x[i * n + k] - mean) * (x[i * n + k] - mean);
    float scale = 1.0f / sqrtf(variance / (float)n + 1e-5f);
    for (int k = 0; k < n; k++) x[i * n + k] = (x[i * n + k] - mean) * scale * gain[k] + bias[k];
  }
}
