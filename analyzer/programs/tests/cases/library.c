/* Strings, files and `realloc`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*@ requires valid_read_string(name); */
char *copies_a_string(const char *name) {
  char *copy = malloc(strlen(name) + 1);
  if (copy) printf("%s has %zu letters\n", strcpy(copy, name), strlen(name));
  return copy;
}

/*@ requires valid_read_string(name); */
void forgets_the_zero(const char *name) {
  char *copy = malloc(strlen(name));
  if (copy) strcpy(copy, name); // violated: bounds
}

void prints_what_does_not_end(void) {
  char letters[2] = {'a', 'b'};
  printf("%s", letters); // violated: bounds
}

void formats(long count) {
  char text[16];
  snprintf(text, sizeof text, "%ld", count);
  puts(text);
  sprintf(text, "n=%d", 1);
  sprintf(text, "%ld", count); // unknown: bounds
  printf("%d", count); // unknown: unsupported
}

void appends_by_printing(void) {
  char path[16] = "ab";
  sprintf(path, "%s.bin", path); // violated: alias
}

void prints_a_string_that_the_output_runs_into(void) {
  char both[16] = "....ab";
  snprintf(both, 12, "12345678%s", both + 4); // unknown: alias
}

void prints_one_member_into_another(void) {
  struct { char path[16], name[8]; } file = {"", "ab"};
  snprintf(file.path, sizeof file.path, "%s.bin", file.name);
  sprintf(file.path + __builtin_strlen("x"), "%s", "literal");
}

float reads_a_file(void) {
  float weights[4];
  FILE *file = fopen("weights", "rb");
  if (!file) return 0;
  size_t count = fread(weights, sizeof *weights, 4, file);
  fclose(file);
  if (count == 4) return weights[3];
  return weights[0]; // violated: uninit
}

void opens_nothing(void) {
  FILE *file = fopen("log", "w");
  fprintf(stderr, "opened\n");
  fputc('a', file); // violated: bounds
}

int grows(void) {
  int *old = calloc(1, sizeof *old), *new;
  if (!old || !(new = realloc(old, 2 * sizeof *old))) return 0;
  assert(new[0] == 0);
  return *old; // violated: bounds
}

#include <errno.h>

void errno_does_not_change_by_itself(void) {
  errno = 0;
  assert(errno == 0); // unknown: assert
}

#include <math.h>

/*@ requires valid_read_string(text); */
void parsed_numbers_fill_their_types(const char *text) {
  int count = atoi(text);
  count = atol(text); // unknown: int-overflow
  count = strtoll(text, NULL, 10); // unknown: int-overflow
  assert(isfinite(atof(text))); // unknown: assert
  assert(!isnan(strtof(text, NULL))); // unknown: assert
}

int main(int argc, char **argv) {
  for (int k = 1; k < argc; k++) puts(argv[k]);
  if (argc > 2) return atoi(argv[2]);
  return argc == 2 ? argv[2][0] : 0; // violated: bounds
}

/*@ requires valid_read_string(line); */
double scans(const char *line) {
  int rows, columns;
  double scale;
  char name[8];
  if (sscanf(line, "%d%*c%7[^]%] %le%%", &rows, name, &scale) == 3) return rows * scale + strlen(name);
  if (scanf("%d %d", &rows, &columns) >= 1) return (double)rows + columns; // unknown: uninit
  fscanf(stdin, "%8s", name); // unknown: bounds
  return scanf("%f", &scale); // unknown: unsupported
}

#include <sys/mman.h>

float maps(int file) {
  float *weights = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0); // unknown: unsupported
  if (weights == MAP_FAILED) return 0;
  float last = weights[1023];
  return last + weights[1024]; // violated: bounds
}

/*@ requires valid_read_string(prompt); */
void trusts_the_length(const char *prompt) {
  char copy[1024];
  strcpy(copy, prompt); // violated: bounds
}
