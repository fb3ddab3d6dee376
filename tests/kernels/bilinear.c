// Fault: `left + 1 < n ? left + 1 : left` becomes `left + 1`
#include <math.h>

/*@ requires 0 < n <= 4096 && 0 < m <= 4096 && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. m - 1));
    assigns y[0 .. m - 1]; */
void resize(const float *x, float *y, int n, int m) {
  const float scale = (float)n / (float)m;
  for (int k = 0; k < m; k++) {
    float at = fmaxf(((float)k + 0.5f) * scale - 0.5f, 0.0f);
    int left = (int)floorf(at);
    if (left > n - 1) left = n - 1;
    int right = left + 1 < n ? left + 1 : left;
    y[k] = x[left] + (x[right] - x[left]) * (at - (float)left);
  }
}
