/* Annotations that speak of several states. */
/*@ predicate unchanged{K, L}(int *a, integer from, integer to) =
      \forall integer k; from <= k < to ==> \at(a[k], K) == \at(a[k], L);
    logic integer total{L}(int *a, integer n) = n <= 0 ? 0 : total(a, n - 1) + a[n - 1];
    lemma shorter{K, L}: \forall int *a, integer n; unchanged{K, L}(a, 0, n) ==> unchanged{L, K}(a, 0, n - 1);
    lemma wrong{K, L}: \forall int *a; unchanged{K, L}(a, 0, 1) || \false; // unknown: assert
*/

/*@ requires 0 <= n <= 99 && \valid(a + (0 .. n));
    ensures unchanged{Old, Here}(a, n, n + 1);
    ensures unchanged{Old, Here}(a, 0, n); // violated: assert
*/
void clears(int *a, int n) {
  for (int k = 0; k < n; k++) {
    //@ ghost int before = a[k];
    a[k] = 0;
    //@ assert before == \at(a[k], LoopCurrent) && unchanged{LoopCurrent, Here}(a, 0, k);
  }
}

/*@ requires \valid(a + (0 .. 1)); */
void a_label_of_a_statement(int *a) {
  a[0] = 1;
  //@ ghost Before: ;
  a[0] = 2;
  //@ assert total{Before}(a, 1) == 1 && total(a, 1) == 2;
}

void ghosts_change_nothing_else(int x) {
  //@ ghost x = 1; // unknown: unsupported
}

/*@ requires \valid(a);
    behavior zero: assumes \at(*a, Here) == 0;
      ensures \false; // violated: assert
*/
void what_is_assumed_is_read_on_entry(int *a) { *a = 1; }
