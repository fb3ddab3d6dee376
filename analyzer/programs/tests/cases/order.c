/* Operands, arguments and initializers, in every order that C allows. */
#include <stdlib.h>

static int next(int *at) { return (*at)++; }
static int minus(int a, int b) { return a - b; }

static int nonzero(int x) {
  if (!x) exit(1);
  return 0;
}

void arguments(void) {
  int at = 0;
  assert(minus(next(&at), next(&at)) == -1); // violated: assert
}

void either_order_will_do(void) {
  int at = 0;
  assert(next(&at) + next(&at) == 1 && at == 2);
}

void a_load_beside_a_call(void) {
  int at = 0;
  assert(at + next(&at) == 0); // violated: assert
}

void a_call_between_two_others(void) {
  int at = 0;
  assert(next(&at) * 10 + (next(&at) + next(&at)) != 12); // violated: assert
}

void the_target_of_an_assignment(void) {
  int at = 1, cells[2];
  cells[at] = next(&at); // violated: bounds
}

void a_compound_assignment_reads_last(void) {
  int at = 5;
  at += next(&at);
  assert(at == 11);
}

void initializers(void) {
  int at = 0, cells[2] = {next(&at), next(&at)};
  assert(cells[0] == 0); // violated: assert
}

int a_call_that_may_not_return(unsigned char x) {
  return nonzero(x) + 8 / x; // violated: div-zero
}

int sequence_points_order(unsigned char x) {
  int at = 0;
  assert(next(&at) == 0 && next(&at) == 1);
  return nonzero(x), 8 / x;
}

void changed_and_used(void) {
  int k = 0, cells[2];
  cells[k] = k++; // unknown: alias
}

/*@ requires \valid(p) && \valid(q) && 0 <= *p <= 9 && 0 <= *q <= 9; */
int changed_through_two_pointers(int *p, int *q) {
  *p = *q = 0;
  return (*p)++ + (*q)++; // unknown: alias
}

struct stack { int size, items[4]; };

/*@ requires \valid(s) && 0 <= s->size < 4; */
void changes_to_different_objects(struct stack *s) { s->items[s->size++] = 1; }

int a_table_beside_a_call_that_may_not_return(unsigned char x) {
  static const int table[2] = {1, 2};
  return nonzero(x < 2) + table[x]; // violated: bounds
}

int an_unset_local_beside_a_call_that_may_not_return(unsigned char x) {
  int y;
  if (x) y = 1;
  return nonzero(x) + y; // violated: uninit
}

/*@ assigns \nothing; ensures 0 <= \result < limit; */
int below(int limit);

int a_postcondition_holds_only_after_the_call(unsigned char x) {
  return below(x) + 8 / x; // violated: div-zero
}

static int waits_for(int x) {
  for (int turn = 0;; turn = !turn)
    if (x) return 0;
}

int a_loop_that_may_not_end(unsigned char x) {
  return waits_for(x) + 8 / x; // violated: div-zero
}

static int first_of(int a, int b) { return a; }
static int *shared;
static int touches(void) { return shared = 0, 0; }

int through_a_pointer(void) {
  int (*call)(int, int) = first_of, k = 0;
  k = call(k++, 1);
  return call(k++, k++); // unknown: alias
}

/*@ requires \valid(a + (0 .. 1)) && 0 <= i <= 1 && 0 <= j <= 1; */
unsigned beside_a_call(unsigned *a, int i, int j) {
  a[i] = a[j] + touches();
  return a[i]++ + a[j]++ + touches(); // unknown: alias
}
