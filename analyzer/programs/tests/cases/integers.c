/* C's integer types, their conversions and their limits. */
#include <math.h>
#include <stdint.h>

int32_t product(int32_t a, int32_t b) {
  return a * b; // violated: int-overflow
}

int64_t wide_product(int32_t a, int32_t b) { return (int64_t)a * b; }

/*@ requires b != 0; */
int quotient(int a, int b) {
  return a / b; // violated: int-overflow
}

unsigned mean(unsigned total, unsigned count) {
  return total / count; // violated: div-zero
}

/*@ ensures a == UINT32_MAX ==> \result == 0; */
uint32_t wraps(uint32_t a) { return a + 1; }

/*@ requires 0 <= by <= 32; */
uint32_t shift(uint32_t a, int by) {
  return a >> by; // violated: int-overflow
}

/*@ requires 0 <= n <= 65536 && \valid_read(a + (0 .. n - 1)) && \valid_read(b + (0 .. n - 1)); */
int32_t quantised_dot(const int8_t *a, const int8_t *b, int n) {
  int32_t sum = 0;
  for (int k = 0; k < n; k++) sum += a[k] * b[k];
  return sum;
}

/*@ ensures -128 <= \result <= 127; */
int8_t saturate(int32_t a) { return (int8_t)(a < -128 ? -128 : a > 127 ? 127 : a); }

int8_t narrow(int32_t a) {
  return (int8_t)a; // violated: int-overflow
}

int8_t quantise(float x) { return (int8_t)fminf(fmaxf(roundf(x), -128.0f), 127.0f); }

int8_t quantise_nan(float x) {
  if (x < -128.0f) x = -128.0f;
  if (x > 127.0f) x = 127.0f;
  return (int8_t)x; // violated: int-overflow
}

static const uint8_t ORDER[4] = {2, 0, 3, 1};

/*@ requires \valid(x + (0 .. 3)); */
void table(float *x, uint32_t key) { x[ORDER[key & 3]] = 0; }

/*@ ensures 0 <= \result <= 3; */
int cases(int kind) {
  int result = 0;
  switch (kind) {
    case 1: result++;
    case 2: result += 2; break;
    default: break;
  }
  return result;
}

/*@ requires a > INT32_MIN;
    behavior negative: assumes a < 0; ensures \result == -a;
    behavior natural: assumes a >= 0; ensures \result == a;
    complete behaviors; disjoint behaviors; */
int magnitude(int a) { return a < 0 ? -a : a; }

int needle(int a, int b) {
  if (a == 3 * 41152 + 1 && b == a / 7) return 1 / (b - 17636); // violated: div-zero
  return 0;
}

/*@ requires 0 < n <= 300 && \valid_read(x + (0 .. n - 1)); */
short sums_in_too_few_bits(const signed char *x, int n) {
  short sum = 0;
  for (int k = 0; k < n; k++) sum += x[k]; // violated: int-overflow
  return sum;
}

static int rescale(int value, int factor, int shift) {
  int high = (int)(((long long)value * factor + (1 << 30)) >> 31), mask = (1 << shift) - 1;
  return (high >> shift) + ((high & mask) > (mask >> 1) + (high < 0));
}

/*@ requires -4096 <= from && to <= 4096 && 0 <= n <= 64 && 0 <= factor && 0 <= shift <= 30;
    requires \valid_read(x + (0 .. n - 1)); */
int a_rescaled_window(const signed char *x, int n, int from, int to, int factor, int shift) {
  int sum = 0;
  for (int k = from > 0 ? from : 0; k < (to < n ? to : n); k++) sum += x[k] * 4096;
  sum = rescale(rescale(sum, factor, shift) + rescale(sum, factor, 1), factor, shift) + 127;
  return sum * 4096; // violated: int-overflow
}
