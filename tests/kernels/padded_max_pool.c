// Fault: `v < width` becomes `v < width - 1`
#include <float.h>

/*@ requires 0 < channels <= 256 && 0 < height <= 512 && 0 < width <= 512 && 0 < rows <= 512 && 0 < columns <= 512;
    requires 0 < kernel <= 7 && 0 < stride <= 4 && 0 <= pad <= 3;
    requires \valid_read(x + (0 .. channels * height * width - 1)) && \valid(y + (0 .. channels * rows * columns - 1));
    requires \separated(x + (0 .. channels * height * width - 1), y + (0 .. channels * rows * columns - 1));
    assigns y[0 .. channels * rows * columns - 1];
    ensures \forall integer c, i, j, p, q;
      0 <= c < channels && 0 <= i < rows && 0 <= j < columns && 0 <= p < kernel && 0 <= q < kernel &&
      0 <= i * stride + p - pad < height && 0 <= j * stride + q - pad < width ==>
      y[(c * rows + i) * columns + j] >= x[(c * height + i * stride + p - pad) * width + j * stride + q - pad]; */
void max_pool(const float *x, float *y, int channels, int height, int width, int rows, int columns, int kernel,
              int stride, int pad) {
  for (int c = 0; c < channels; c++)
    for (int i = 0; i < rows; i++)
      for (int j = 0; j < columns; j++) {
        float top = -FLT_MAX;
        for (int p = 0; p < kernel; p++)
          for (int q = 0; q < kernel; q++) {
            int u = i * stride + p - pad, v = j * stride + q - pad;
            if (u >= 0 && u < height && v >= 0 && v < width && x[(c * height + u) * width + v] > top)
              top = x[(c * height + u) * width + v];
          }
        y[(c * rows + i) * columns + j] = top;
      }
}
