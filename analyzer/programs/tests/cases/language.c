/* Corners of C and ACSL in which a misreading changes the verdict. */
#include <stdio.h>

static void set_shared(void) {
  extern int shared;
  shared = 1;
}

void externs_in_blocks_are_one_variable(void) {
  extern int shared;
  shared = 0;
  set_shared();
  assert(shared == 1);
}

/*@ predicate is_zero{L}(int *x) = *x == 0; */

void a_label_belongs_to_its_definition(void) {
  int x = 0;
L:
  x = 1;
  //@ assert x == \at(x, L); // violated: assert
}

/*@ requires \valid(p) && *p == 0;
    ensures \old(\at(*p, Post)) == 1;
*/
void a_later_state_inside_an_earlier(int *p) { *p = 1; }

void unknown_filler(int *p);

void an_unknown_function_may_write(void) {
  int x = 0;
  unknown_filler(&x); // unknown: unsupported
}

/*@ behavior positive: assumes n > 0; assigns \nothing; */
void covers_some_cases(int *p, int n);

/*@ behavior positive: assumes n > 0; assigns \nothing;
    behavior rest: assumes n <= 0; assigns \nothing;
    complete behaviors; */
void covers_all_cases(int *p, int n);

void behaviors_assign_only_where_they_apply(void) {
  int x = 0;
  covers_all_cases(&x, 0);
  assert(x == 0);
  covers_some_cases(&x, 0);
  assert(x == 0); // unknown: assert
}

void output_gives_its_character_or_fails(void) {
  assert(putchar('a') != 0);
  assert(putchar('a') == 'a'); // violated: assert
}

/*@ requires 0 <= n <= 8 && \valid_read(p + (0 .. 2 * n - 1)); */
int lengths_are_worked_out_where_they_stand(const int *p, int n) {
  for (unsigned long k = 0; n > 0 && k < sizeof(char[8 / n]); k++) assert(k < 8);
  if (n > 0 && ((const int (*)[n])p)[1][n - 1]) return 1;
  return 0;
}

/*@ ensures \result == 'w'; */
int own_name(void) { return sizeof __func__ == 9 && __FILE__[1] ? __func__[1] : 0; }

int past_its_name(void) { return __func__[14]; } // violated: bounds
