/* Postconditions that need induction, counting or a search. Each has a twin that is false. */
/*@ logic integer tally(int *a, integer n, int v) = n <= 0 ? 0 : tally(a, n - 1, v) + (a[n - 1] == v ? 1 : 0);
    predicate permuted{K, L}(int *a, integer n) = \forall int v; tally{K}(a, n, v) == tally{L}(a, n, v);
    logic integer first_zero(int *a, integer n) =
      n <= 0 ? 0 : first_zero(a, n - 1) < n - 1 ? first_zero(a, n - 1) : a[n - 1] == 0 ? n - 1 : n;
*/

/*@ requires 0 <= i < n && 0 <= j < n && \valid(a + (0 .. n - 1));
    ensures permuted{Old, Here}(a, n);
    ensures permuted{Old, Here}(a, j); // violated: assert
*/
void exchange(int *a, int n, int i, int j) {
  int kept = a[i];
  a[i] = a[j], a[j] = kept;
}

/*@ requires 0 <= n && \valid_read(a + (0 .. n - 1)) && \forall integer k; 0 <= k < n - 1 ==> a[k] <= a[k + 1];
    ensures \forall integer i, j; 0 <= i < j < n ==> a[i] <= a[j];
    ensures \forall integer i, j; 0 <= i < j < n ==> a[i] < a[j]; // violated: assert
*/
void ascending(const int *a, int n) {}

/*@ requires 0 <= n && \valid_read(a + (0 .. n - 1));
    ensures \result == first_zero(a, n);
    ensures \result == first_zero(a, n - 1); // violated: assert
*/
int search(const int *a, int n) {
  for (int k = 0; k < n; k++)
    if (!a[k]) return k;
  return n;
}

/*@ requires \valid(p) && \valid(q); assigns *p, *q; ensures *p == \old(*q) && *q == \old(*p); */
void trade(int *p, int *q);

/*@ requires 0 <= n && \valid(a + (0 .. n - 1));
    ensures \forall integer k; 0 <= k < n ==> a[n - 1 - k] == \old(a[k]); */
void mirror(int *a, int n) {
  for (int k = 0; k < n / 2; k++) trade(a + k, a + n - 1 - k);
}

/*@ requires 0 <= n; ensures \result == n / 2; */
int every_other(int n) {
  int count = 0;
  for (int k = 0; k < n; k++)
    if (k % 2) count++;
  return count;
}
