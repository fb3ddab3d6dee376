// Fault: `v > top` becomes `v < top`
/*@ requires 0 < rows <= 1024 && 0 < columns <= 1024;
    requires \valid_read(x + (0 .. 4 * rows * columns - 1)) && \valid(y + (0 .. rows * columns - 1));
    requires \separated(x + (0 .. 4 * rows * columns - 1), y + (0 .. rows * columns - 1));
    assigns y[0 .. rows * columns - 1];
    ensures \forall integer i, j, p, q; 0 <= i < rows && 0 <= j < columns && 0 <= p < 2 && 0 <= q < 2 ==>
      y[i * columns + j] >= x[(2 * i + p) * 2 * columns + 2 * j + q]; */
void max_pool(const float *x, float *y, int rows, int columns) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++) {
      float top = x[2 * i * 2 * columns + 2 * j];
      for (int p = 0; p < 2; p++)
        for (int q = 0; q < 2; q++) {
          float v = x[(2 * i + p) * 2 * columns + 2 * j + q];
          if (v > top) top = v;
        }
      y[i * columns + j] = top;
    }
}
