/* A raw string holds a line that looks like a line marker. */
#include "common.h"

int main(int argc, char **argv) {
    long n = 5000L * argc; char *a = malloc(n);
    for (long i = 0; i < n; i++) a[i] = R"(
# 1 "abcdef"
)"[i & 7];
    printf("%lu\n", hash(a, n));
    return 0;
}
