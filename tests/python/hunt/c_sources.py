"""Random C functions that reach the same memory in many ways. Each ends in a claim about a value `v`."""

import random
import re

HEADERS = "".join(f"#include <{name}.h>\n" for name in ["assert", "math", "stdarg", "stdlib", "string"])

# What a function may name. It gets only those that it does.
SHARED = {
    "Record": "typedef struct { int i; short h; unsigned char c[2]; int row[2]; float f; } Record;",
    "Flags": "typedef struct { unsigned char c; unsigned low : 3, high : 7; int sign : 4; } Flags;",
    "Word": "typedef union { int i; unsigned u; unsigned char c[4]; short h[2]; } Word;",
    "next": "static int next(int *at) { return *at = (*at & 7) + 1; }",
    "minus": "static int minus(int x, int y) { return (x & 255) - (y & 255); }",
    "plus": "static int plus(int x, int y) { return (x & 255) + (y & 255); }",
    "check": "static int check(int x) { if (!x) exit(0); return 1; }",
    "total": """/*@ requires 0 <= n <= 4 && \\valid_read(x + (0 .. n - 1)); assigns \\nothing; */
static int total(const int *x, int n) { int s = 0; for (int k = 0; k < n; k++) s += USE(x[k]) & 7; return s; }""",
    "fill": """/*@ requires 0 <= n <= 4 && \\valid(x + (0 .. 3)); assigns x[0 .. 3]; */
static void fill(int *x, int n) { for (int k = 0; k < n; k++) x[k] = k; }""",
    "last": """static int last(int n, ...) {
  va_list list; int x = 0;
  va_start(list, n); while (n--) x = va_arg(list, int); va_end(list);
  return x;
}""",
}
LOCALS = {
    "m": ["int m = a;", "int m = 0;"],
    "array": ["int array[4] = {1, 2, 3, 4};", "int array[4] = {a};", "int array[4];"],
    "arena": ["_Alignas(4) unsigned char arena[12] = {1, 2, 3};"],
    "record": ["Record record = {1, 2, {3, 4}, {5, 6}, 7};", "Record record; memset(&record, 0, sizeof record);"],
    "other": ["Record other = {.h = 9};", "Record other; other.i = b;"],
    "flags": ["Flags flags = {1, 2, 3, -4};"],
    "word": ["Word word = {258};", "Word word; word.c[0] = 1;", "Word word = {.c = {1, 2}};"],
    "heap": [f"int *heap = {make}; if (!heap) exit(0);" for make in ["calloc(4, 4)", "calloc(16, 1)", "malloc(16)"]],
    "text": ['char text[4] = "ab";'],
}
POINTERS = "unsigned char *byte, int *cell, unsigned *twin"
RANGE = 3


class Writer:
    def __init__(self, rng: random.Random, has_pointers: bool) -> None:
        self.rng, self.labels, self.indices = rng, 0, ["a", "b"]
        self.objects = rng.sample(["m", "array", "arena", "record", "flags", "word", "heap", "text"], 2)
        self.objects += ["given"] * 3 * has_pointers

    def pick(self, *options):
        """One of the options. A function among them is called."""
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def index(self, count):
        if self.rng.random() < 0.04:
            return f"({self.pick(*self.indices)} + {max(count - 2, 0)})"
        return self.pick(str(self.rng.randrange(count)), f"({self.pick(*self.indices)} % {count})")

    def buffer(self):
        """A pointer to the start of an object, and its size."""
        sized = {"m": ("&m", 4), "array": ("array", 16), "arena": ("arena", 12), "record": ("&record", 16)}
        sized |= {"word": ("&word", 4), "heap": ("heap", 16), "given": ("cell", 4)}
        return sized.get(self.pick(*self.objects), ("&m", 4))

    def place(self):
        if self.rng.random() < 0.2:
            start, size = self.buffer()
            return f"((unsigned char *){start})[{self.index(size)}]"
        at = self.index
        return self.pick(
            *{
                "m": ["m", "*(unsigned *)&m"],
                "array": [f"array[{at(4)}]", f"((unsigned *)array)[{at(4)}]"],
                "arena": [
                    f"arena[{at(12)}]",
                    f"((int *)arena)[{at(3)}]",
                    f"*(short *)(arena + {self.pick(2, 4, 'a')})",
                ],
                "record": ["record.i", "record.h", f"record.c[{at(2)}]", f"record.row[{at(2)}]"],
                "flags": ["flags.c", "flags.low", "flags.high"],
                "word": ["word.i", "word.u", f"word.c[{at(4)}]", f"word.h[{at(2)}]"],
                "heap": [f"heap[{at(4)}]", f"((short *)heap)[{at(8)}]"],
                "text": [f"text[{at(4)}]"],
                "given": ["*byte", "*cell", "*twin"],
            }[self.pick(*self.objects)]
        )

    def value(self, depth=2):
        """An `int` small enough that only its faults are the ones that sanitizers stop."""
        leaves = [lambda: self.pick(*self.indices), lambda: str(self.rng.randrange(9))]
        leaves += [lambda: f"(int)(USE({self.place()}) & 1023)"] * 3
        if depth == 0 or self.rng.random() < 0.4:
            return self.pick(*leaves)
        x, y = self.value(depth - 1), self.value(depth - 1)
        common = [f"({x} {self.pick('+', '-', '&', '|', '<', '==', '&&')} {y})", f"({x} ? {y} : 3)", f"minus({x}, {y})"]
        rare = [
            f"({x} / {y})",
            f"(({x} & 7) << {self.pick('a', 'b * 16')} & 255)",
            "minus(next(&m), next(&m))",
            "((int)(USE(m) & 15) - next(&m))",
            "(check(a) + 6 / a)",
            f"(a ? plus : minus)({x}, {y})",
            f"last({self.pick(1, 2)}, {x}, {y})",
            "total(array, a)",
            "isinf(a ? -INFINITY * a : 1)",
            "(int)strlen(text)",
            "flags.sign",
        ]
        return self.pick(*common, *common, self.pick(*rare), self.pick(*rare))

    def block(self, depth):
        return "{ " + " ".join(self.statement(depth - 1) for _ in range(self.rng.randint(1, 2))) + " }"

    def loop(self, depth):
        self.labels += 1
        k, label, count = f"k{self.labels}", f"l{self.labels}", self.pick("a", "b", "4", "a + 1")
        self.indices.append(k)
        body = self.block(depth)
        self.indices.pop()
        return self.pick(
            f"for (int {k} = 0; {k} < {count}; {k}++) {body}",
            f"for (int {k} = 0; {k} < {count}; {k}++) {body}",
            f"{{ int {k} = 0; {label}: {body} if (++{k} < {count}) goto {label}; }}",
            f"{{ int {k} = 0; if (b) goto {label}; while ({k} < {count}) {{ v++; {label}: {body} {k}++; }} }}",
            f"{{ int {k} = 0; switch (a) {{ case 0: do {{ v++; case 1: {body} }} while (++{k} < {count}); }} }}",
        )

    def stretch(self, length):
        start, size = self.buffer()
        return f"(char *){start} + {self.rng.randint(0, size - length)}"

    def statement(self, depth):
        length = self.pick(1, 2, 3, 4, 4)
        store = [lambda: f"{{ int t = {self.value()} & 127; {self.place()} = t; }}"] * 4
        plain = store + [
            lambda: f"v = (v + {self.value()}) & 1023;",
            lambda: f"memset({self.stretch(length)}, {self.pick(0, 1, 'a')}, {length});",
            lambda: f"memmove({self.stretch(length)}, {self.stretch(length)}, {length});",
            lambda: self.pick(
                "record = other;",
                "fill(array, a + b);",
                "if (a == 2) free(heap);",
                "{ int *grown = realloc(heap, 16 + 4 * a); if (!grown) exit(0); heap = grown; }",
            ),
        ]
        nested = [lambda: self.loop(depth)] * 2 + [lambda: f"if ({self.value(1)}) {self.block(depth)}"]
        return self.pick(*plain, *(nested if depth > 0 else []))


def names_in(text):
    return set(re.findall(r"(?<![.\w])\w+", text))


def function(seed: int, name: str) -> tuple[str, bool]:
    """Its text, which ends in `CLAIM`, and whether it takes pointers."""
    rng = random.Random(seed)
    has_pointers = rng.random() < 0.3
    writer = Writer(rng, has_pointers)
    lines = [writer.statement(2) for _ in range(rng.randint(1, 3))] + [f"v += {writer.value()};"]
    used = names_in(" ".join(lines))
    start = [rng.choice([forms[0], *forms]) for local, forms in LOCALS.items() if local in used]
    start += ["*byte = 1, *twin = 2, *cell = 3;"] * has_pointers
    requires = (
        f"0 <= a < {RANGE} && 0 <= b < {RANGE}" + r" && \valid(byte) && \valid(cell) && \valid(twin)" * has_pointers
    )
    body = "\n  ".join(["int v = 0;", *start, *lines, "CLAIM;"])
    parameters = "int a, int b" + f", {POINTERS}" * has_pointers
    return f"/*@ requires {requires}; */\nvoid {name}({parameters}) {{\n  {body}\n}}\n", has_pointers


def with_shared(text: str) -> str:
    used = names_in(text)
    return "\n".join([HEADERS, *(own for name, own in SHARED.items() if name in used), text])
