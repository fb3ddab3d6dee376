// Fault: `r / kernel / kernel` becomes `r / kernel`
/*@ requires 0 < channels <= 64 && 0 < kernel <= 7 && 0 <= pad <= 3 && 0 < stride <= 4;
    requires kernel <= height <= 256 && kernel <= width <= 256;
    requires rows == (height + 2 * pad - kernel) / stride + 1 && columns == (width + 2 * pad - kernel) / stride + 1;
    requires \valid_read(x + (0 .. channels * height * width - 1));
    requires \valid(y + (0 .. channels * kernel * kernel * rows * columns - 1));
    assigns y[0 .. channels * kernel * kernel * rows * columns - 1]; */
void im2col(const float *x, float *y, int channels, int height, int width, int kernel, int stride, int pad, int rows,
            int columns) {
  for (int r = 0; r < channels * kernel * kernel; r++) {
    int q = r % kernel, p = r / kernel % kernel, c = r / kernel / kernel;
    for (int i = 0; i < rows; i++)
      for (int j = 0; j < columns; j++) {
        int u = i * stride + p - pad, v = j * stride + q - pad;
        y[(r * rows + i) * columns + j] = u >= 0 && u < height && v >= 0 && v < width ? x[(c * height + u) * width + v] : 0;
      }
  }
}
