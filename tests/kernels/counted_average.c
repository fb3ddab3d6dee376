// Fault: `pad < kernel` becomes `pad <= kernel`
/*@ requires 0 < kernel <= 16 && 0 <= pad < kernel && 0 < n <= 4096 && 0 < m <= n + 2 * pad - kernel + 1;
    requires \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. m - 1));
    assigns y[0 .. m - 1]; */
void average(const signed char *x, int *y, int n, int m, int kernel, int pad) {
  for (int i = 0; i < m; i++) {
    int sum = 0, count = 0;
    for (int p = 0; p < kernel; p++) {
      int at = i + p - pad;
      if (at < 0 || at >= n) continue;
      sum += x[at];
      count++;
    }
    y[i] = sum / count;
  }
}
