/* Contracts that ask for finite floats. */
#include <float.h>
#include <math.h>

/*@ requires 0 <= n && \valid(x + (0 .. n - 1)) && \forall integer k; 0 <= k < n ==> \is_finite(x[k]);
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]) && 0.0 <= x[k] <= 1.0; */
void sigmoid(float *x, int n) {
  for (int k = 0; k < n; k++) x[k] = 1.0f / (1.0f + expf(-x[k]));
}

/*@ requires \is_finite(x);
    ensures \is_finite(\result); // violated: non-finite
*/
float naive_sigmoid(float x) { return expf(x) / (1.0f + expf(x)); }

/*@ requires 0 < n <= 4096 && \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -10.0 <= a[k] <= 10.0 && -2.0 <= b[k] <= 2.0;
    ensures \is_finite(\result); */
float dot(const float *a, const float *b, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[k] * b[k];
  return sum;
}

/*@ requires 0 < n <= 4096 && \valid(x + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -1e3 <= x[k] <= 1e3;
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]); */
void layer_norm(float *x, int n) {
  float mean = 0, variance = 0;
  for (int k = 0; k < n; k++) mean += x[k];
  mean /= (float)n;
  for (int k = 0; k < n; k++) variance += (x[k] - mean) * (x[k] - mean);
  float scale = 1.0f / sqrtf(variance / (float)n + 1e-5f);
  for (int k = 0; k < n; k++) x[k] = (x[k] - mean) * scale;
}

/*@ requires 0 < n <= 4096 && \valid(x + (0 .. n - 1));
    requires \forall integer k; 0 <= k < n ==> -1e3 <= x[k] <= 1e3;
    ensures \forall integer k; 0 <= k < n ==> \is_finite(x[k]); // violated: non-finite
*/
void normalise(float *x, int n) {
  float squares = 0;
  for (int k = 0; k < n; k++) squares += x[k] * x[k];
  for (int k = 0; k < n; k++) x[k] /= sqrtf(squares);
}

/*@ ensures \result == x; */
float equations_are_real(float x) { return x + 0.1f - 0.1f; }

/*@ requires \valid(table + (0 .. 9)) && 0.0 <= x <= 1.0; */
float look_up(const float *table, float x) { return table[(int)(x * 9.0f)]; }

/*@ requires \valid(table + (0 .. 9)) && 0.0 <= x <= 1.0; */
float look_past(const float *table, float x) {
  return table[(int)(x * 10.0f)]; // violated: bounds
}
