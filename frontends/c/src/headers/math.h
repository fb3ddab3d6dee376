typedef float float_t;
typedef double double_t;
#define INFINITY __builtin_infinity
#define NAN __builtin_not_a_number
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
double nearbyint(double), ldexp(double, int);
float nearbyintf(float), ldexpf(float, int);
#define M_LOG10E 0.4342944819032518
#define M_1_PI 0.3183098861837907
#define isgreater(a, b) ((a) > (b))
#define isless(a, b) ((a) < (b))
#define signbit(x) (copysign(1, x) < 0 ? __builtin_unspecified(int) | 1 : 0)
double frexp(double, int *), modf(double, double *), scalbn(double, int), tgamma(double), lgamma(double);
float frexpf(float, int *), modff(float, float *), scalbnf(float, int), tgammaf(float), lgammaf(float);
