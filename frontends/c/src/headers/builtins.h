
/* What the library is made of, and the functions that GNU C knows without a header. */
int __any_int(void);
long long __any_long(void);
__SIZE_TYPE__ __any_size(void);
void __assume(_Bool condition), __builtin_unreachable(void);
_Bool __in_proof(void);
void __overwrite(void *to, __SIZE_TYPE__ size), __unproved(void);
void __shuffle(void *items, __SIZE_TYPE__ count, __SIZE_TYPE__ size);
int __print(const char *format, ...);
void __receive(void *to, __SIZE_TYPE__ size), __send(const void *from, __SIZE_TYPE__ size);
void *__builtin_memcpy(void *to, const void *from, __SIZE_TYPE__ size);
void *__builtin_memmove(void *to, const void *from, __SIZE_TYPE__ size);
void *__builtin_memset(void *to, int byte, __SIZE_TYPE__ size);
int __builtin_abs(int value), __builtin_isnan(double value), __builtin_isinf(double value);
double __builtin_fabs(double value), __builtin_sqrt(double value);
float __builtin_fabsf(float value), __builtin_sqrtf(float value);

#define __builtin_expect(value, expected) (value)
#define __builtin_constant_p(value) 0
#define __builtin_prefetch(...) ((void)(__VA_ARGS__))
#define __builtin_trap __builtin_unreachable
#define __builtin_inff() __builtin_infinity
#define __builtin_inf() ((double)__builtin_infinity)
#define __builtin_nanf(text) __builtin_not_a_number
#define __builtin_va_start(list, ...) ((void)((list) = __variadic_arguments))
#define __builtin_va_arg(list, type) (*(__typeof__(type) *)(list)++)
#define __builtin_va_copy(to, from) ((void)((to) = (from)))
#define __builtin_va_end(list) ((void)(list))

/* A number up to the limit that the library decides, and no run can know. */
static __SIZE_TYPE__ __up_to(__SIZE_TYPE__ limit) {
  __SIZE_TYPE__ value = __builtin_unspecified(__SIZE_TYPE__);
  return value < limit ? value : limit;
}

static int __builtin_clz(unsigned value) {
  if (!value) __builtin_unreachable();
  int count = 0;
  if (value <= 0xffffu) count += 16, value <<= 16;
  if (value <= 0xffffffu) count += 8, value <<= 8;
  if (value <= 0xfffffffu) count += 4, value <<= 4;
  if (value <= 0x3fffffffu) count += 2, value <<= 2;
  return count + (value <= 0x7fffffffu);
}

static int __builtin_popcount(unsigned value) {
  int count = 0;
  for (int bit = 0; bit < 32; bit++) count += value >> bit & 1;
  return count;
}

/*@ predicate valid_read_string(char *__text) = \valid_read(__text + (0 .. \length(__text)));
    predicate valid_string(char *__text) = \valid(__text + (0 .. \length(__text))); */

/* What the system passes to `main` (C11 5.1.2.2.1). */
/*@ requires 0 <= __count && \valid(__words + (0 .. __count)) && __words[__count] == \null;
    requires \forall integer __k; 0 <= __k < __count ==> valid_string(__words[__k]); */
int __main(int __count, char **__words);
