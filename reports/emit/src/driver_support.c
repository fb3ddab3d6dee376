/* Written by tensorproof emit. Runs the model once, on files of raw elements. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

void fail(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(2);
}

long number(const char *word, long least, long most) {
  char *end;
  const long value = strtol(word, &end, 10);
  if (end == word || *end != '\0' || value < least || value > most) {
    fail(word, "not a size that the contract in model.h allows");
  }
  return value;
}

void load(const char *path, void *memory, size_t bytes) {
  FILE *file = fopen(path, "rb");
  if (file == NULL) {
    fail(path, "cannot open it");
  }
  if (fread(memory, 1, bytes, file) != bytes || fgetc(file) != EOF) {
    fail(path, "its length does not match the sizes");
  }
  fclose(file);
}

void save(const char *path, const void *memory, size_t bytes) {
  FILE *file = fopen(path, "wb");
  if (file == NULL || fwrite(memory, 1, bytes, file) != bytes || fclose(file) != 0) {
    fail(path, "cannot write it");
  }
}
