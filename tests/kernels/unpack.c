// Fault: `(n + 1) / 2 - 1` becomes `n / 2 - 1`
#include <stdint.h>

/*@ requires 0 <= n <= 1 << 24 && \valid_read(packed + (0 .. (n + 1) / 2 - 1)) && \valid(y + (0 .. n - 1));
    requires \valid_read(scales + (0 .. (n + 31) / 32 - 1)) && \separated(y + (0 .. n - 1), scales + (0 .. (n + 31) / 32 - 1));
    requires \forall integer b; 0 <= b < (n + 31) / 32 ==> 0.0 <= scales[b] <= 10.0;
    assigns y[0 .. n - 1];
    ensures \forall integer k; 0 <= k < n ==> \is_finite(y[k]) && -80.0 <= y[k] <= 70.0; */
void unpack(const uint8_t *packed, const float *scales, float *y, uint32_t n) {
  for (uint32_t k = 0; k < n; k++) y[k] = (float)(((packed[k >> 1] >> (4 * (k & 1))) & 15) - 8) * scales[k / 32];
}
