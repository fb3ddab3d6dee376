// Fault: `int32_t sum` becomes `int16_t sum`
#include <stdint.h>

/*@ requires 0 < channels <= 512 && 0 < kernel <= 7 && kernel <= size <= 256;
    requires \valid_read(x + (0 .. size * size * channels - 1)) && \valid_read(w + (0 .. kernel * kernel * channels - 1));
    requires \valid(y + (0 .. (size - kernel + 1) * (size - kernel + 1) - 1));
    assigns y[0 .. (size - kernel + 1) * (size - kernel + 1) - 1]; */
void conv(const uint8_t *x, const int8_t *w, int32_t *y, int size, int kernel, int channels) {
  for (int i = 0; i + kernel <= size; i++)
    for (int j = 0; j + kernel <= size; j++) {
      int32_t sum = 0;
      const int8_t *tap = w;
      for (int p = 0; p < kernel; p++)
        for (int q = 0; q < kernel; q++)
          for (int c = 0; c < channels; c++) sum += x[((i + p) * size + j + q) * channels + c] * *tap++;
      *y++ = sum;
    }
}
