// Fault: `at < starts[i + 1]` becomes `at <= starts[i + 1]`
/*@ requires 0 < rows <= 65536 && 0 < n && 0 <= entries;
    requires \valid_read(starts + (0 .. rows)) && \valid_read(places + (0 .. entries - 1));
    requires \valid_read(values + (0 .. entries - 1)) && \valid_read(x + (0 .. n - 1)) && \valid(y + (0 .. rows - 1));
    requires \forall integer i; 0 <= i <= rows ==> 0 <= starts[i] <= entries;
    requires \forall integer k; 0 <= k < entries ==> 0 <= places[k] < n;
    assigns y[0 .. rows - 1]; */
void sparse_product(const int *starts, const int *places, const float *values, const float *x, float *y, int rows, int n,
                    int entries) {
  for (int i = 0; i < rows; i++) {
    y[i] = 0;
    for (int at = starts[i]; at < starts[i + 1]; at++) y[i] += values[at] * x[places[at]];
  }
}
