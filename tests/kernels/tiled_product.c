// Fault: `j < j0 + TILE && j < n` becomes `j < j0 + TILE`
#include <string.h>
#define TILE 8

/*@ requires 0 < m <= 4096 && 0 < n <= 4096 && 0 < depth <= 4096;
    requires \valid_read(a + (0 .. m * depth - 1)) && \valid_read(b + (0 .. depth * n - 1));
    requires \valid(c + (0 .. m * n - 1));
    assigns c[0 .. m * n - 1]; */
void tiled_product(const float *a, const float *b, float *c, int m, int n, int depth) {
  memset(c, 0, sizeof(float) * m * n);
  for (int i0 = 0; i0 < m; i0 += TILE)
    for (int j0 = 0; j0 < n; j0 += TILE) {
      int end = i0 + TILE < m ? i0 + TILE : m;
      for (int i = i0; i < end; i++)
        for (int k = 0; k < depth; k++)
          for (int j = j0; j < j0 + TILE && j < n; j++) c[i * n + j] += a[i * depth + k] * b[k * n + j];
    }
}
