// Fault: `scores[j] - top` becomes `scores[j]`
#include <math.h>
#define LONGEST 512

/*@ requires 0 < n <= LONGEST && 0 < d <= 128;
    requires \valid_read(q + (0 .. d - 1)) && \valid_read(k + (0 .. n * d - 1)) && \valid_read(v + (0 .. n * d - 1));
    requires \valid(y + (0 .. d - 1)) && \separated(y + (0 .. d - 1), v + (0 .. n * d - 1));
    requires \forall integer i; 0 <= i < d ==> -10.0 <= q[i] <= 10.0;
    requires \forall integer i; 0 <= i < n * d ==> -10.0 <= k[i] <= 10.0 && -10.0 <= v[i] <= 10.0;
    assigns y[0 .. d - 1];
    ensures \forall integer i; 0 <= i < d ==> \is_finite(y[i]); */
void attend(const float *q, const float *k, const float *v, float *y, int n, int d) {
  float scores[LONGEST], top = -INFINITY, sum = 0;
  for (int j = 0; j < n; j++) {
    float dot = 0;
    for (int i = 0; i < d; i++) dot += q[i] * k[j * d + i];
    scores[j] = dot / sqrtf((float)d);
    if (scores[j] > top) top = scores[j];
  }
  for (int j = 0; j < n; j++) sum += scores[j] = expf(scores[j] - top);
  for (int i = 0; i < d; i++) {
    float mixed = 0;
    for (int j = 0; j < n; j++) mixed += scores[j] * v[j * d + i];
    y[i] = mixed / sum;
  }
}
