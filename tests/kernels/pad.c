// Fault: `i + pad) *` becomes `i) *`
/*@ requires 0 < height <= 1024 && 0 < width <= 1024 && 0 <= pad <= 16;
    requires \valid_read(x + (0 .. height * width - 1)) && \valid(y + (0 .. (height + 2 * pad) * (width + 2 * pad) - 1));
    requires \separated(x + (0 .. height * width - 1), y + (0 .. (height + 2 * pad) * (width + 2 * pad) - 1));
    assigns y[0 .. (height + 2 * pad) * (width + 2 * pad) - 1];
    ensures \forall integer u, v; 0 <= u < height && 0 <= v < width ==>
      y[(pad + u) * (width + 2 * pad) + pad + v] == x[u * width + v];
    ensures \forall integer k; 0 <= k < pad * (width + 2 * pad) ==> y[k] == 0.0; */
void pad_image(const float *x, float *y, int height, int width, int pad) {
  const int wide = width + 2 * pad;
  for (int k = 0; k < (height + 2 * pad) * wide; k++) y[k] = 0;
  for (int i = 0; i < height; i++)
    for (int j = 0; j < width; j++) y[(i + pad) * wide + j + pad] = x[i * width + j];
}
