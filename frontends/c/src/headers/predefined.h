/* A compiler that speaks GNU C and names no processor, so that code takes its portable branches. */
#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __STDC_VERSION__ 201112L
#define __TENSORPROOF__ 1
#define __GNUC__ 12
#define __GNUC_MINOR__ 2
#define __GNUC_PATCHLEVEL__ 0
#define __VERSION__ "12.2.0"
#define __DATE__ "Jan  1 1970"
#define __TIME__ "00:00:00"
#define __CHAR_BIT__ 8
#define __SIZEOF_SHORT__ 2
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG_LONG__ 8
#define __SIZEOF_FLOAT__ 4
#define __SIZEOF_DOUBLE__ 8
#define __INT_MAX__ 2147483647
#define __FLT_MAX__ 0x1.fffffep127f
#define __DBL_MAX__ 0x1.fffffffffffffp1023
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__

#define __extension__
#define __thread _Thread_local
#define __restrict restrict
#define __restrict__ restrict
#define __inline inline
#define __inline__ inline
#define __const const
#define __const__ const
#define __signed__ signed
#define __volatile volatile
#define __volatile__ volatile
#define __attribute __attribute__
#define __alignof __alignof__
#define __alignof__ _Alignof
#define __asm __asm__
#define __typeof __typeof__
#define __fp16 _Float16
#define __FUNCTION__ __func__
#define __PRETTY_FUNCTION__ __func__
#define __has_attribute(name) 0
#define __has_builtin(name) 0
#define __has_feature(name) 0
#define __has_extension(name) 0
#define __has_include __has_include
#define _Pragma(text)
