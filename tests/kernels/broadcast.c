// Fault: `dims[axis] == 1 ? 0 : at` becomes `at`
#include <stddef.h>

/*@ requires \valid_read(dims + (0 .. 2)) && \valid_read(wide + (0 .. 2));
    requires \forall integer a; 0 <= a < 3 ==> 0 < wide[a] <= 1024 && (dims[a] == 1 || dims[a] == wide[a]);
    requires \valid_read(x + (0 .. dims[0] * dims[1] * dims[2] - 1)) && \valid(y + (0 .. wide[0] * wide[1] * wide[2] - 1));
    assigns y[0 .. wide[0] * wide[1] * wide[2] - 1]; */
void expand(const float *x, const size_t *dims, float *y, const size_t *wide) {
  for (size_t k = 0; k < wide[0] * wide[1] * wide[2]; k++) {
    size_t rest = k, from = 0, stride = 1;
    for (int axis = 2; axis >= 0; axis--) {
      size_t at = rest % wide[axis];
      rest /= wide[axis];
      from += stride * (dims[axis] == 1 ? 0 : at);
      stride *= dims[axis];
    }
    y[k] = x[from];
  }
}
