/* In the "C" locale. An argument must be EOF or an unsigned char, since libraries look it up in a table. */
static int __character(int c) {
  if (c < -128 || c > 255) __builtin_unreachable();
  return c;
}

/* C leaves open which number a true answer is. */
static int __answer(_Bool holds) {
  int value = holds ? __any_int() : 0;
  return holds && !value ? 1 : value;
}

static int __between(int c, int low, int high) { return low <= __character(c) && c <= high; }
static int isdigit(int c) { return __answer(__between(c, '0', '9')); }
static int islower(int c) { return __answer(__between(c, 'a', 'z')); }
static int isupper(int c) { return __answer(__between(c, 'A', 'Z')); }
static int isprint(int c) { return __answer(__between(c, ' ', '~')); }
static int isgraph(int c) { return __answer(__between(c, '!', '~')); }
static int iscntrl(int c) { return __answer(__between(c, 0, 31) || c == 127); }
static int isblank(int c) { return __answer(__character(c) == ' ' || c == '\t'); }
static int isspace(int c) { return __answer(__between(c, '\t', '\r') || c == ' '); }
static int isalpha(int c) { return __answer(__between(c, 'a', 'z') || __between(c, 'A', 'Z')); }
static int isalnum(int c) { return __answer(isalpha(c) || isdigit(c)); }
static int ispunct(int c) { return __answer(isgraph(c) && !isalnum(c)); }
static int isxdigit(int c) { return __answer(isdigit(c) || __between(c, 'a', 'f') || __between(c, 'A', 'F')); }
static int tolower(int c) { return __between(c, 'A', 'Z') ? c + 32 : c; }
static int toupper(int c) { return __between(c, 'a', 'z') ? c - 32 : c; }
