/* A static array is reached through a constant pointer, where another hides its name. */
#include "common.h"

int main(int argc, char **argv)
{
    static long a[5000];
    long *const p = a;
    long n = 4000 + argc;
    {
        static long a[5000];
        for (long i = 0; i < n; i++)
            p[i] = i;
        printf("%ld %ld\n", p[9], a[9]);
    }
    return 0;
}
