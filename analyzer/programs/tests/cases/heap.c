/* Blocks that loops make. */
#include <stdlib.h>

struct job { struct job *rest; int cost; };

static struct job *jobs(int n) {
  struct job *top = NULL;
  while (n-- > 0) {
    struct job *job = malloc(sizeof *job);
    if (!job) exit(1);
    *job = (struct job){top, n};
    top = job;
  }
  return top;
}

/*@ requires 0 <= n; */
int frees_as_it_walks(int n) {
  int cost = 0;
  for (struct job *job = jobs(n), *rest; job; job = rest) {
    cost = job->cost, rest = job->rest;
    free(job);
  }
  return cost;
}

/*@ requires 0 <= n; */
int only_walks(int n) {
  int cost = 0;
  for (struct job *job = jobs(n); job; job = job->rest) cost = job->cost;
  return cost;
}

/*@ requires 0 <= n; */
void frees_too_early(int n) {
  for (struct job *job = jobs(n); job; job = job->rest) free(job); // violated: bounds
}

/*@ requires 0 <= n <= 9999; */
char *grows(int n) {
  int room = 1, used = 0;
  char *text = malloc(room);
  for (int k = 0; text && k < n; k++) {
    if (rand() % 2) continue;
    if (used == room && !(text = realloc(text, room *= 2))) exit(1);
    text[used++] = 'a';
  }
  return text;
}
