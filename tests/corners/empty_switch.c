/* A switch with no case, before another switch. */
#include "common.h"

int main(int argc, char **argv)
{
    long n = 5000L * argc, s = 0, *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++) {
        a[i] = i;
        s += i;
    }
    switch (argc) {
    default:
        printf("%ld\n", s);
    }
    switch (argc) {
    case 1:
        printf("%ld\n", a[7]);
    }
    return 0;
}
