// Fault: `low + (high - low) / 2` becomes `(low + high) / 2 + 1`
/*@ requires 0 < n && \valid_read(edges + (0 .. n - 1));
    assigns \nothing;
    ensures 0 <= \result <= n; */
int bucket(const float *edges, int n, float value) {
  int low = 0, high = n;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (edges[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
