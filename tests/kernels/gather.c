// Fault: `ids[k] < words` becomes `ids[k] <= words`
#include <stdint.h>

/*@ requires 0 < words <= 65536 && 0 < width <= 4096 && 0 <= n <= 4096;
    requires \valid_read(table + (0 .. words * width - 1)) && \valid_read(ids + (0 .. n - 1));
    requires \valid(y + (0 .. n * width - 1)) && \separated(y + (0 .. n * width - 1), table + (0 .. words * width - 1));
    requires \forall integer k; 0 <= k < n ==> 0 <= ids[k] < words;
    assigns y[0 .. n * width - 1];
    ensures \forall integer k, j; 0 <= k < n && 0 <= j < width ==> y[k * width + j] == table[ids[k] * width + j]; */
void gather(const float *table, const int32_t *ids, float *y, int words, int width, int n) {
  for (int k = 0; k < n; k++) {
    const float *row = &table[ids[k] * width];
    for (int j = 0; j < width; j++) y[k * width + j] = row[j];
  }
}
