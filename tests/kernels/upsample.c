// Fault: `j / factor` becomes `(j + 1) / factor`
/*@ requires 0 < height <= 1024 && 0 < width <= 1024 && 0 < factor <= 8;
    requires \valid_read(x + (0 .. height * width - 1)) && \valid(y + (0 .. height * factor * width * factor - 1));
    requires \separated(x + (0 .. height * width - 1), y + (0 .. height * factor * width * factor - 1));
    assigns y[0 .. height * factor * width * factor - 1];
    ensures \forall integer u, v; 0 <= u < height * factor && 0 <= v < width * factor ==>
      y[u * width * factor + v] == x[u / factor * width + v / factor]; */
void upsample(const float *x, float *y, int height, int width, int factor) {
  for (int i = 0; i < height * factor; i++)
    for (int j = 0; j < width * factor; j++) y[i * width * factor + j] = x[i / factor * width + j / factor];
}
