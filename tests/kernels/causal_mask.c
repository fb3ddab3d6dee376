// Fault: `j = i + 1` becomes `j = i`
/*@ requires 0 < n <= 4096 && \valid(scores + (0 .. n * n - 1));
    assigns scores[0 .. n * n - 1];
    ensures \forall integer i, j; 0 <= i < j < n ==> scores[i * n + j] == -1e9;
    ensures \forall integer i, j; 0 <= j <= i < n ==> scores[i * n + j] == \old(scores[i * n + j]); */
void causal_mask(float *scores, int n) {
  for (int i = 0; i < n; i++)
    for (int j = i + 1; j < n; j++) scores[i * n + j] = -1e9f;
}
