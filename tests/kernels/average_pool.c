// Fault: `i * stride + p` becomes `i * stride + p + 1`
/*@ requires 0 < channels <= 512 && 0 < kernel <= 16 && 0 < stride <= 16;
    requires kernel <= height <= 1024 && kernel <= width <= 1024;
    requires rows == (height - kernel) / stride + 1 && columns == (width - kernel) / stride + 1;
    requires \valid_read(x + (0 .. channels * height * width - 1)) && \valid(y + (0 .. channels * rows * columns - 1));
    requires \separated(x + (0 .. channels * height * width - 1), y + (0 .. channels * rows * columns - 1));
    requires \forall integer k; 0 <= k < channels * height * width ==> -100.0 <= x[k] <= 100.0;
    assigns y[0 .. channels * rows * columns - 1];
    ensures \forall integer k; 0 <= k < channels * rows * columns ==> \is_finite(y[k]); */
void average_pool(const float *x, float *y, int channels, int height, int width, int kernel, int stride, int rows,
                  int columns) {
  for (int c = 0; c < channels; c++)
    for (int i = 0; i < rows; i++)
      for (int j = 0; j < columns; j++) {
        float sum = 0.0f;
        for (int p = 0; p < kernel; p++)
          for (int q = 0; q < kernel; q++) sum += x[(c * height + i * stride + p) * width + j * stride + q];
        y[(c * rows + i) * columns + j] = sum / (float)(kernel * kernel);
      }
}
