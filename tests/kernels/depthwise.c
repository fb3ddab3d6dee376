// Fault: `column >= s->width` becomes `column > s->width`
#include <stdint.h>

typedef struct {
  int32_t channels, height, width, kernel, stride, pad, dilation, rows, columns;
} Shape;

/*@ requires \valid_read(s) && 0 < s->channels <= 512 && 0 < s->height <= 1024 && 0 < s->width <= 1024;
    requires 0 < s->kernel <= 11 && 0 < s->stride <= 4 && 0 <= s->pad <= 16 && 0 < s->dilation <= 4;
    requires 0 < s->rows <= 1024 && 0 < s->columns <= 1024;
    requires \valid_read(x + (0 .. s->height * s->width * s->channels - 1));
    requires \valid_read(w + (0 .. s->kernel * s->kernel * s->channels - 1));
    requires \valid(y + (0 .. s->rows * s->columns * s->channels - 1));
    assigns y[0 .. s->rows * s->columns * s->channels - 1]; */
void depthwise(const Shape *s, const float *x, const float *w, float *y) {
  for (int32_t i = 0; i < s->rows; i++)
    for (int32_t j = 0; j < s->columns; j++)
      for (int32_t c = 0; c < s->channels; c++) {
        float sum = 0;
        for (int32_t p = 0; p < s->kernel; p++) {
          int32_t row = i * s->stride - s->pad + p * s->dilation;
          if (row < 0 || row >= s->height) continue;
          for (int32_t q = 0; q < s->kernel; q++) {
            int32_t column = j * s->stride - s->pad + q * s->dilation;
            if (column < 0 || column >= s->width) continue;
            sum += x[(row * s->width + column) * s->channels + c] * w[(p * s->kernel + q) * s->channels + c];
          }
        }
        *y++ = sum;
      }
}
