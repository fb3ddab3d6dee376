typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#if __SIZEOF_POINTER__ > __SIZEOF_LONG__
typedef unsigned short wchar_t;
#else
typedef int wchar_t;
#endif
typedef struct { _Alignas(2 * __SIZEOF_POINTER__) char __bytes[2 * __SIZEOF_POINTER__]; } max_align_t;
#define NULL ((void *)0)
#define offsetof __builtin_offsetof
