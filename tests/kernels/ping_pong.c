// Fault: `float a[WIDTH], b[WIDTH]` becomes `float a[WIDTH], b[WIDTH - 1]`
#include <string.h>
#define WIDTH 64

/*@ requires 0 <= layers <= 100 && \valid_read(w + (0 .. layers * WIDTH * WIDTH - 1)) && \valid(x + (0 .. WIDTH - 1));
    assigns x[0 .. WIDTH - 1]; */
void stack(const float *w, float *x, int layers) {
  float a[WIDTH], b[WIDTH], *in = a, *out = b;
  memcpy(in, x, sizeof a);
  for (int layer = 0; layer < layers; layer++) {
    for (int i = 0; i < WIDTH; i++) {
      float sum = 0;
      for (int k = 0; k < WIDTH; k++) sum += *w++ * in[k];
      out[i] = sum;
    }
    float *next = out;
    out = in;
    in = next;
  }
  memcpy(x, in, sizeof a);
}
